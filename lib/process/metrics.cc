#include "lib/process/metrics.h"

#include <malloc.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace lockstep::metrics {
namespace {

prometheus::Registry& TheRegistry() {
  static auto* const registry = new prometheus::Registry;
  return *registry;
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help)
    : family_(prometheus::BuildCounter().Name(name).Help(help).Register(TheRegistry())) {}

void Counter::Add(const Labels& labels, double amount) const {
  family_.Add(labels).Increment(amount);
}

Gauge::Gauge(const std::string& name, const std::string& help)
    : family_(prometheus::BuildGauge().Name(name).Help(help).Register(TheRegistry())) {}

void Gauge::Set(const Labels& labels, double value) const { family_.Add(labels).Set(value); }

void Gauge::Remove(const Labels& labels) const { family_.Remove(&family_.Add(labels)); }

Timer::Timer(const std::string& name, const std::string& help)
    : family_(prometheus::BuildHistogram().Name(name).Help(help).Register(TheRegistry())) {}

void Timer::Observe(const Labels& labels, absl::Duration duration) const {
  static const prometheus::Histogram::BucketBoundaries buckets = {
      0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30};
  family_.Add(labels, buckets).Observe(absl::ToDoubleSeconds(duration));
}

std::string Expose() {
  static const Gauge kHeap("lockstep_heap_bytes", "Memory that is allocated and not yet freed.");
  const struct mallinfo2 heap = mallinfo2();
  kHeap.Set({}, static_cast<double>(heap.uordblks + heap.hblkhd));
  return prometheus::TextSerializer().Serialize(TheRegistry().Collect());
}

}  // namespace lockstep::metrics
