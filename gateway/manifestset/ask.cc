#include "gateway/manifestset/ask.h"

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::manifestset {
namespace {

namespace v1 = naming::v1;

constexpr const char* kFieldManager = "lockstep-manifestset";
// A worker waits this long for a deleted object. After that its watch brings the set back.
constexpr absl::Duration kDeletionTimeout = absl::Seconds(10);

}  // namespace

bool IsForANode(const view::ManifestSet& set) {
  return set.Owner(kube::kConfiguredDaemonSets).has_value();
}

bool IsFailing(const view::ManifestSet& set) {
  return view::ReadHealth(set.conditions).state == view::Health::State::kRetrying;
}

std::string AccountOf(const view::ManifestSet& set) {
  return absl::StrCat("system:serviceaccount:", set.key.ns, ":", set.spec.service_account_name);
}

apply::Options OptionsOf(const view::ManifestSet& set, std::stop_token stop) {
  const api::manifest_set::Spec& spec = set.spec;
  apply::Options options{.default_namespace = set.key.ns,
                         .confined = true,
                         .fixed_names = IsForANode(set),
                         .rehearse = true,
                         .resume_waiting = false,
                         .timeout = kDeletionTimeout,
                         .stop = std::move(stop)};
  options.keep_versions = static_cast<int>(spec.keep_versions.value_or(options.keep_versions));
  v1::Policy& policy = options.policy;
  policy.set_field_manager(kFieldManager);
  policy.set_allow_replace(spec.allow_replace.value_or(false));
  policy.set_force_conflicts(true);
  policy.set_owner(view::OwnerMark(kube::kManifestSets, set.key.name));
  policy.set_only_owned(true);
  policy.set_watches_jobs(true);
  // The garbage collector cleans up if the account can no longer do so.
  const bool retain = spec.deletion_policy == api::manifest_set::kRetain;
  if (!retain) policy.set_owner_reference(DumpJson(view::ControllerReference(set)));
  policy.set_retain(set.deleting ? retain || set.IsOrphaning() : !spec.prune.value_or(true));
  return options;
}

std::vector<manifest::Document> ManifestsOf(const view::ManifestSet& set) {
  std::vector<manifest::Document> manifests;
  for (const Json& resource : set.spec.resources) {
    manifests.push_back({resource, absl::StrCat("spec.resources[", manifests.size(), "]")});
  }
  return manifests;
}

v1::TallyContestsRequest TallyOf(const view::ManifestSet& set, const apply::Record& record,
                                 bool second) {
  v1::TallyContestsRequest request;
  if (!record.notes.is_null()) request.set_tally(DumpJson(record.notes));
  request.set_generation(set.generation);
  *request.mutable_now() = rpc::ToProto(absl::Now());
  request.set_field_manager(kFieldManager);
  request.set_second_pass(second);
  return request;
}

void AddApplied(const apply::Report& report, v1::TallyContestsRequest& request) {
  for (const apply::Result& object : report.objects) {
    if (!object.ok() || object.origin.empty()) continue;
    v1::TallyContestsRequest::Applied& applied = *request.add_objects();
    applied.set_object(object.Label());
    *applied.mutable_unmet() = object.decision.unmet();
    if (object.outcome == apply::Outcome::kUpdated || object.outcome == apply::Outcome::kReplaced) {
      *applied.mutable_corrected() = object.decision.differences();
    }
  }
}

}  // namespace lockstep::gateway::manifestset
