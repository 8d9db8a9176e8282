#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "kernels/base/errors.h"

namespace quantd {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsBetween(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

int64_t BytesRead(const QuantizeJob* job) { return job->layout.input_bytes(); }
int64_t BytesRead(const DequantizeJob* job) { return job->layout.output_bytes(); }
int64_t BytesRead(const MeasureJob* job) { return job->input_bytes(); }

// A batch's jobs, sorted by kind, since a backend takes one kind in a call.
class SortedJobs {
 public:
  void Add(QuantizeJob* job) {
    quantize_.push_back(job);
    output_bytes_ += job->layout.output_bytes();
  }
  void Add(DequantizeJob* job) {
    dequantize_.push_back(job);
    output_bytes_ += job->output_bytes();
  }
  void Add(MeasureJob* job) {
    measure_.push_back(job);
    output_bytes_ += 2 * job->ranges() * int64_t{sizeof(float)};
  }

  int64_t output_bytes() const { return output_bytes_; }

  absl::Status RunOn(Backend& backend) const {
    if (!measure_.empty()) QUANTD_RETURN_IF_ERROR(backend.Measure(measure_));
    if (!dequantize_.empty()) QUANTD_RETURN_IF_ERROR(backend.Dequantize(dequantize_));
    return quantize_.empty() ? absl::OkStatus() : backend.Quantize(quantize_);
  }

 private:
  std::vector<QuantizeJob*> quantize_;
  std::vector<DequantizeJob*> dequantize_;
  std::vector<MeasureJob*> measure_;
  int64_t output_bytes_ = 0;
};

struct Submission {
  std::vector<AnyJob> jobs;
  int64_t input_bytes = 0;
  Clock::time_point queued_at = Clock::now();
  std::promise<absl::Status> done;
};

}  // namespace

class Scheduler::Worker {
 public:
  Worker(std::unique_ptr<Backend> backend, const Options& options)
      : backend_(std::move(backend)), options_(options), thread_([this] { Work(); }) {}

  ~Worker() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  const DeviceInfo& device() const { return backend_->info(); }
  int64_t outstanding_bytes() const { return outstanding_bytes_; }

  void Enqueue(Submission submission) {
    outstanding_bytes_ += submission.input_bytes;
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(submission));
    }
    wake_.notify_one();
  }

 private:
  void Work() {
    for (std::vector<Submission> batch; !(batch = TakeBatch()).empty();) Run(batch);
  }

  // Empty once it is time to stop.
  std::vector<Submission> TakeBatch() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    std::vector<Submission> batch;
    for (int64_t bytes = 0; !queue_.empty() && bytes < options_.max_batch_bytes; queue_.pop_front()) {
      bytes += queue_.front().input_bytes;
      batch.push_back(std::move(queue_.front()));
    }
    return batch;
  }

  void Run(std::vector<Submission>& batch) {
    const Clock::time_point start = Clock::now();
    SortedJobs jobs;
    std::vector<double> queue_seconds;
    int64_t input_bytes = 0;
    for (const Submission& submission : batch) {
      for (const AnyJob& job : submission.jobs) std::visit([&](auto* each) { jobs.Add(each); }, job);
      queue_seconds.push_back(SecondsBetween(submission.queued_at, start));
      input_bytes += submission.input_bytes;
    }

    const absl::Status status = jobs.RunOn(*backend_);

    outstanding_bytes_ -= input_bytes;
    if (options_.on_batch) {
      options_.on_batch({device(), status, input_bytes, jobs.output_bytes(), queue_seconds,
                         SecondsBetween(start, Clock::now())});
    }
    for (Submission& submission : batch) submission.done.set_value(status);
  }

  const std::unique_ptr<Backend> backend_;
  const Options& options_;
  std::atomic<int64_t> outstanding_bytes_ = 0;

  std::mutex mutex_;  // Guards queue_ and stopping_.
  std::condition_variable wake_;
  std::deque<Submission> queue_;
  bool stopping_ = false;

  std::thread thread_;
};

Scheduler::Scheduler(std::vector<std::unique_ptr<Backend>> backends, Options options)
    : options_(std::move(options)) {
  for (auto& backend : backends) workers_.push_back(std::make_unique<Worker>(std::move(backend), options_));
}

Scheduler::~Scheduler() = default;

std::future<absl::Status> Scheduler::Submit(std::vector<AnyJob> jobs) {
  Submission submission{.jobs = std::move(jobs)};
  for (const AnyJob& job : submission.jobs) {
    submission.input_bytes += std::visit([](const auto* each) { return BytesRead(each); }, job);
  }
  std::future<absl::Status> done = submission.done.get_future();
  (*std::ranges::min_element(workers_, {}, &Worker::outstanding_bytes))->Enqueue(std::move(submission));
  return done;
}

const DeviceInfo& Scheduler::device(size_t index) const { return workers_[index]->device(); }

int64_t Scheduler::outstanding_bytes(size_t index) const { return workers_[index]->outstanding_bytes(); }

}  // namespace quantd
