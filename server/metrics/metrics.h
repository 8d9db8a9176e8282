// The Prometheus metrics. Their names never change, and no label ever holds a caller's text.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/scheduler/memory_budget.h"
#include "server/scheduler/scheduler.h"

namespace prometheus {
class Exposer;
}

namespace quantd {

// All methods are thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void CallStarted();
  void CallFinished(std::string_view method, const absl::Status& status, double seconds);
  void TensorFinished(const absl::Status& status);
  void BatchFinished(const BatchReport& batch);

 private:
  friend class MetricsEndpoint;
  struct Families;

  std::unique_ptr<Families> families_;
};

// Serves /metrics over HTTP until it is destroyed. Each scrape reads the budget and the queues as they are
// then.
class MetricsEndpoint {
 public:
  // `address` is a numeric HOST:PORT. The other arguments must outlive the endpoint.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const std::string& address, Metrics& metrics,
                                                                const MemoryBudget& budget,
                                                                const Scheduler& scheduler);
  ~MetricsEndpoint();

  int port() const;

 private:
  class Scrape;

  MetricsEndpoint();

  std::string host_;
  std::shared_ptr<Scrape> scrape_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace quantd
