#include "gateway/core/report.h"

#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"

namespace lockstep::gateway {
namespace {

absl::Status SetFinalizer(kube::Informer& cache, const view::Custom& object, bool wanted,
                          const StringMap& labels = {}) {
  if (object.HasFinalizer() == wanted) return absl::OkStatus();
  std::vector<std::string> finalizers = object.finalizers;
  if (wanted) {
    finalizers.emplace_back(marks::kFinalizer);
  } else {
    std::erase(finalizers, marks::kFinalizer);
  }
  Json patch = {
      {"metadata", {{"finalizers", finalizers}, {"resourceVersion", object.resource_version}}}};
  if (!labels.empty()) patch["metadata"]["labels"] = labels;
  const absl::Status status = cache.PatchObject(object.key, patch).status();
  return !wanted && absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace

absl::Status PatchStatus(const kube::Client& client, kube::Informer& cache,
                         const view::Custom& object, Json fields, const view::Health& health,
                         const std::vector<view::Condition>& conditions) {
  fields.update(ToJson(api::CommonStatus{object.generation, conditions}));
  const Json patch =
      Json::array({{{"op", "test"}, {"path", "/metadata/uid"}, {"value", object.uid}},
                   {{"op", "add"}, {"path", "/status"}, {"value", std::move(fields)}}});
  const absl::Status written =
      cache.PatchObject(object.key, patch, {.subresource = "status"}).status();
  if (absl::IsNotFound(written)) return absl::OkStatus();
  RETURN_IF_ERROR(WithContext(written, "writing status"));

  const bool is_news = health.reason != view::ReadHealth(object.conditions).reason;
  if (is_news && !health.announced && !object.Owner(kube::kConfiguredDaemonSets)) {
    const bool bad = health.state == view::Health::State::kRetrying ||
                     health.state == view::Health::State::kStalled;
    EmitEvent(client, object, bad ? Severity::kWarning : Severity::kNormal, health.reason,
              health.message);
  }
  return absl::OkStatus();
}

absl::Status AddFinalizer(kube::Informer& cache, const view::Custom& object,
                          const StringMap& labels) {
  return WithContext(SetFinalizer(cache, object, true, labels), "adding the finalizer");
}

absl::Status RemoveFinalizer(kube::Informer& cache, const view::Custom& object) {
  return WithContext(SetFinalizer(cache, object, false), "removing the finalizer");
}

void EmitEvent(const kube::Client& client, const view::Custom& object, Severity severity,
               std::string_view reason, std::string_view message) {
  Json about = view::ReferenceTo(object);
  about["namespace"] = object.key.ns;
  log::Info("event", {{"kind", StringAt(about, "kind")},
                      {"key", object.key.ToString()},
                      {"reason", reason},
                      {"detail", message}});
  const std::string now = FormatTimestamp(absl::Now());
  const Json event = {{"apiVersion", "v1"},
                      {"kind", "Event"},
                      {"metadata",
                       {{"namespace", object.key.ns},
                        {"name", SuffixedName(object.key.name, RandomSuffix(), 253)}}},
                      {"involvedObject", about},
                      {"type", severity == Severity::kWarning ? "Warning" : "Normal"},
                      {"reason", reason},
                      {"message", Abbreviate(message, 1024)},
                      {"source", {{"component", "lockstep"}}},
                      {"count", 1},
                      {"firstTimestamp", now},
                      {"lastTimestamp", now}};
  const absl::Status status = client.Create(kube::kEvents, event).status();
  if (!status.ok() && ReasonOf(status) != kube::kNamespaceTerminating) {
    log::Warning("cannot record an event", {{"error", status.message()}});
  }
}

}  // namespace lockstep::gateway
