#include "server/metrics/metrics.h"

#include <netdb.h>
#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <future>

#include "absl/strings/strip.h"
#include "kernels/base/errors.h"

namespace quantd {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

Histogram& Seconds(Family<Histogram>& family, const prometheus::Labels& labels) {
  static const Histogram::BucketBoundaries kBuckets = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                                       0.01,   0.025,   0.05,   0.1,   0.25,   0.5,
                                                       1,      2.5,     5,      10,    60,     600};
  return family.Add(labels, kBuckets);
}

// Opens a connection to the numeric `host` and drops it.
void Knock(absl::string_view host, int port) {
  const std::string number(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  if (getaddrinfo(number.c_str(), std::to_string(port).c_str(), &hints, &address) != 0) return;
  if (const int file = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); file >= 0) {
    std::ignore = connect(file, address->ai_addr, address->ai_addrlen);
    close(file);
  }
  freeaddrinfo(address);
}

}  // namespace

struct Metrics::Families {
  Family<Counter>& AddCounter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Gauge>& AddGauge(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& AddHistogram(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;

  Family<Counter>& calls = AddCounter("quantd_calls_total", "Finished calls, by method and status code.");
  Family<Histogram>& call_seconds = AddHistogram("quantd_call_duration_seconds", "How long calls took.");
  Gauge& active_calls = AddGauge("quantd_active_calls", "Calls in progress.").Add({});
  Family<Counter>& tensors =
      AddCounter("quantd_tensors_total", "Finished tensors, by outcome: OK or a reason.");

  Family<Counter>& input_bytes = AddCounter("quantd_input_bytes_total", "Tensor bytes that a device read.");
  Family<Counter>& output_bytes =
      AddCounter("quantd_output_bytes_total", "Tensor bytes that a device wrote.");
  Family<Counter>& device_errors =
      AddCounter("quantd_device_errors_total", "Batches that a device failed to run.");
  Family<Histogram>& queue_seconds =
      AddHistogram("quantd_queue_wait_seconds", "How long work waited for a device.");
  Family<Histogram>& batch_seconds =
      AddHistogram("quantd_batch_duration_seconds", "How long a device took over a batch, copies included.");
  Family<Gauge>& queued_bytes =
      AddGauge("quantd_queued_bytes", "Input that is queued or running on a device.");

  Gauge& memory_budget =
      AddGauge("quantd_memory_budget_bytes", "The most memory for tensors in flight.").Add({});
  Gauge& memory_reserved =
      AddGauge("quantd_memory_reserved_bytes", "Memory held by tensors in flight.").Add({});
  Gauge& memory_waiters =
      AddGauge("quantd_memory_waiting_calls", "Calls that are waiting for memory.").Add({});
  Family<Gauge>& build_info = AddGauge("quantd_build_info", "Always 1; the labels describe the build.");
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  families_->build_info.Add({{"version", QUANTD_VERSION}}).Set(1);
}

Metrics::~Metrics() = default;

void Metrics::CallStarted() { families_->active_calls.Increment(); }

void Metrics::CallFinished(std::string_view method, const absl::Status& status, double seconds) {
  const std::string name(method);
  families_->calls.Add({{"method", name}, {"code", absl::StatusCodeToString(status.code())}}).Increment();
  Seconds(families_->call_seconds, {{"method", name}}).Observe(seconds);
  families_->active_calls.Decrement();
}

void Metrics::TensorFinished(const absl::Status& status) {
  const std::string reason = ReasonName(status);
  families_->tensors.Add({{"outcome", reason.empty() ? absl::StatusCodeToString(status.code()) : reason}})
      .Increment();
}

void Metrics::BatchFinished(const BatchReport& batch) {
  const prometheus::Labels device = {{"device", batch.device.id}};
  Histogram& queue_seconds = Seconds(families_->queue_seconds, device);
  for (const double seconds : batch.queue_seconds) queue_seconds.Observe(seconds);
  if (!batch.status.ok()) {
    families_->device_errors.Add(device).Increment();
    return;
  }
  Seconds(families_->batch_seconds, device).Observe(batch.run_seconds);
  families_->input_bytes.Add(device).Increment(static_cast<double>(batch.input_bytes));
  families_->output_bytes.Add(device).Increment(static_cast<double>(batch.output_bytes));
}

class MetricsEndpoint::Scrape final : public prometheus::Collectable {
 public:
  Scrape(Metrics::Families& families, const MemoryBudget& budget, const Scheduler& scheduler)
      : families_(families), budget_(budget), scheduler_(scheduler) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    families_.memory_budget.Set(static_cast<double>(budget_.capacity_bytes()));
    families_.memory_reserved.Set(static_cast<double>(budget_.reserved_bytes()));
    families_.memory_waiters.Set(static_cast<double>(budget_.waiters()));
    for (size_t i = 0; i < scheduler_.device_count(); ++i) {
      const prometheus::Labels device = {{"device", scheduler_.device(i).id}};
      families_.queued_bytes.Add(device).Set(static_cast<double>(scheduler_.outstanding_bytes(i)));
      // A counter that first appears at 1 shows no increase, so these exist from the start.
      for (auto* counter : {&families_.input_bytes, &families_.output_bytes, &families_.device_errors}) {
        counter->Add(device);
      }
    }
    return families_.registry.Collect();
  }

 private:
  Metrics::Families& families_;
  const MemoryBudget& budget_;
  const Scheduler& scheduler_;
};

MetricsEndpoint::MetricsEndpoint() = default;

MetricsEndpoint::~MetricsEndpoint() {
  if (exposer_ == nullptr) return;
  // The HTTP server sleeps for two seconds at a time, and would hold up the exit unless a connection woke it.
  const int own_port = port();
  const std::future<void> stopped = std::async(std::launch::async, [this] { exposer_.reset(); });
  while (stopped.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) Knock(host_, own_port);
}

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(const std::string& address,
                                                                        Metrics& metrics,
                                                                        const MemoryBudget& budget,
                                                                        const Scheduler& scheduler) {
  std::unique_ptr<MetricsEndpoint> endpoint(new MetricsEndpoint);
  try {
    endpoint->exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception& error) {
    if (address.starts_with('[')) {
      return absl::UnavailableError("the HTTP server did not start, and may lack IPv6; give an IPv4 address");
    }
    return absl::UnavailableError(std::string("the HTTP server did not start: ") + error.what());
  }
  endpoint->host_ = address.substr(0, address.rfind(':'));
  endpoint->scrape_ = std::make_shared<Scrape>(*metrics.families_, budget, scheduler);
  endpoint->exposer_->RegisterCollectable(endpoint->scrape_);
  return endpoint;
}

int MetricsEndpoint::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace quantd
