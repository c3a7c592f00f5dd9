#include "lib/apply/references.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/apply/usage.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/kube/error.h"

namespace lockstep::apply {
namespace {

constexpr std::string_view kKeepPlainName =
    "keep the plain name with the annotation lockstep.dev/naming: fixed";

absl::Status Stale(std::string_view message) {
  return WithReason(absl::FailedPreconditionError(message), "StaleReference");
}

// Pods and Jobs end with the content that they began with, and a ReplicaSet follows its Deployment.
bool ShouldFollowContent(const kube::Consumer& consumer) {
  const bool follows_owner = consumer.kind == "ReplicaSet" && !consumer.controller.empty();
  return consumer.role != kube::Consumer::Role::kHistory && !follows_owner &&
         consumer.kind != "ControllerRevision" && consumer.kind != kube::kJobs.kind;
}

class Checker {
 public:
  Checker(const Context& context, LiveVersions& live_versions, const Record* record,
          const std::vector<Step>& steps)
      : context_(context), live_versions_(live_versions) {
    for (const Step& step : steps) {
      const Record::Id id = step.Id();
      in_input_.emplace(id.key.ns, id.kind + "/" + id.key.name);
    }
    if (record == nullptr) return;
    for (const auto& [id, member] : record->members) {
      in_set_.emplace(id.key.ns, id.kind + "/" + id.key.name);
    }
  }

  void CheckVersion(Step& step) {
    Result& version = step.result;
    const bool renamed = version.key.name != version.version_of;
    if (renamed && !step.prepared.mentions().empty()) {
      const auto& mentions = step.prepared.mentions();
      return version.Block(Stale(
          absl::StrCat("it gets a generated name, to which Lockstep cannot point ",
                       ListSome({mentions.begin(), mentions.end()}, 3), "; ", kKeepPlainName)));
    }
    if (!MayStrandAnything(step)) return;

    Usage& usage = usages_.try_emplace(version.key.ns, context_, version.key.ns).first->second;
    const absl::Status listed = usage.ReadWorkloads();
    if (!listed.ok() && !absl::IsPermissionDenied(listed)) return version.Fail(listed);
    if (const std::vector<std::string> stranded = Stranded(step, usage); !stranded.empty()) {
      return version.Block(Stale(
          absl::StrCat("its content would not reach ", ListSome(stranded, 3),
                       ", which is not in the input; apply them together, or ", kKeepPlainName)));
    }
    if (!listed.ok() && !Exists(step)) {
      version.warning =
          absl::StrCat("workloads outside the input may not get this content: ", listed.message());
    }
  }

  void CheckReferrer(Step& step) {
    const std::string& ns = step.result.key.ns;
    for (const manifest::Reference& reference : step.references) {
      const std::string label = reference.kind + "/" + reference.name;
      if (in_input_.contains({ns, label})) continue;
      const kube::Resource& resource =
          reference.kind == kube::kSecrets.kind ? kube::kSecrets : kube::kConfigMaps;
      // An account that may not read the config can still apply the workload.
      const auto versions = live_versions_.VersionsOf(resource, {ns, reference.name});
      if (!versions.ok() || versions->empty()) continue;
      const absl::StatusOr<Json> plain = context_.client.Find(resource, {ns, reference.name});
      if (!plain.ok() || !plain->is_null()) continue;
      return step.result.Block(Stale(
          absl::StrCat("it refers to ", label, ", which exists only under generated names such as ",
                       StringAt(*versions->back(), "metadata", "name"),
                       "; apply them together, or ", kKeepPlainName, " on the ", reference.kind)));
    }
  }

 private:
  static bool Exists(const Step& step) {
    return std::ranges::count(step.live_versions, step.result.key.name) > 0;
  }

  // Finding out costs a list of every kind of workload.
  bool MayStrandAnything(const Step& step) const {
    if (!Exists(step)) return true;
    return context_.options.recheck_unchanged ? step.live_versions.size() > 1
                                              : step.live_versions.back() != step.result.key.name;
  }

  std::vector<std::string> Stranded(const Step& step, const Usage& usage) const {
    const Result& version = step.result;
    std::set<std::string> outdated(step.live_versions.begin(), step.live_versions.end());
    if (!step.plain_name_is_foreign) outdated.insert(version.version_of);
    outdated.erase(version.key.name);

    // A member of the set that is not in the input is about to be pruned.
    const auto is_looked_after = [&](const std::string& label) {
      return in_input_.contains({version.key.ns, label}) ||
             in_set_.contains({version.key.ns, label});
    };
    std::vector<std::string> stranded;
    for (const std::string& name : outdated) {
      for (const kube::Consumer* consumer : usage.ConsumersOf({version.resource.kind, name})) {
        if (ShouldFollowContent(*consumer) && !is_looked_after(consumer->Label()) &&
            !is_looked_after(consumer->controller)) {
          stranded.push_back(absl::StrCat(consumer->Label(), " (on ", name, ")"));
        }
      }
    }
    return stranded;
  }

  const Context& context_;
  LiveVersions& live_versions_;
  // Namespace and "Kind/name".
  std::set<std::pair<std::string, std::string>> in_input_;
  std::set<std::pair<std::string, std::string>> in_set_;
  std::map<std::string, Usage> usages_;
};

}  // namespace

void BlockStaleReferences(const Context& context, LiveVersions& live_versions, const Record* record,
                          std::vector<Step>& steps) {
  Checker checker(context, live_versions, record, steps);
  for (Step& step : steps) {
    if (!step.result.ok()) continue;
    if (step.IsVersionedConfig()) {
      checker.CheckVersion(step);
    } else {
      checker.CheckReferrer(step);
    }
  }
}

}  // namespace lockstep::apply
