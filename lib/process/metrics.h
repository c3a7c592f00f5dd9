// Prometheus metrics, served at /metrics. Thread-safe. Define each once, at namespace scope:
//
//   const metrics::Counter kCalls("lockstep_calls_total", "Calls made.");
//   kCalls.Add({{"method", method}});
//
// Label values must come from a bounded set: never a node, pod or user.
#pragma once

#include <map>
#include <string>

#include "absl/time/time.h"

namespace prometheus {
template <typename T>
class Family;
class Counter;
class Gauge;
class Histogram;
}  // namespace prometheus

namespace lockstep::metrics {

using Labels = std::map<std::string, std::string>;

class Counter {
 public:
  Counter(const std::string& name, const std::string& help);
  void Add(const Labels& labels, double amount = 1) const;

 private:
  prometheus::Family<prometheus::Counter>& family_;
};

class Gauge {
 public:
  Gauge(const std::string& name, const std::string& help);
  void Set(const Labels& labels, double value) const;
  // For when the thing that was measured is gone.
  void Remove(const Labels& labels) const;

 private:
  prometheus::Family<prometheus::Gauge>& family_;
};

// A histogram of durations, in seconds.
class Timer {
 public:
  Timer(const std::string& name, const std::string& help);
  void Observe(const Labels& labels, absl::Duration duration) const;

 private:
  prometheus::Family<prometheus::Histogram>& family_;
};

// Every metric, in Prometheus' text format.
std::string Expose();

}  // namespace lockstep::metrics
