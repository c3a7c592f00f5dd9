#include "cli/manifest_flags.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/embedded_naming.h"
#include "cli/files.h"
#include "cli/report.h"
#include "lib/base/status.h"
#include "lib/base/time.h"

namespace lockstep::cli {
namespace {

// As in kubectl, --namespace does not overrule a manifest.
absl::Status CheckNamespaces(const std::vector<manifest::Document>& manifests,
                             const std::string& wanted, apply::Discovery& discovery) {
  for (const auto& [object, origin] : manifests) {
    const std::string& ns = StringAt(object, "metadata", "namespace");
    if (wanted.empty() || ns.empty() || ns == wanted) continue;
    const auto resource = discovery.Find(StringAt(object, "apiVersion"), StringAt(object, "kind"));
    if (resource.ok() && !resource->namespaced) continue;
    return absl::InvalidArgumentError(absl::StrCat(origin, ": the namespace \"", ns,
                                                   "\" does not match --namespace ", wanted,
                                                   "; --default-namespace allows that"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<absl::Duration> DurationFlag(std::string_view flag, std::string_view text) {
  absl::StatusOr<absl::Duration> duration = ParseDuration(text, absl::ZeroDuration());
  if (!duration.ok()) return WithContext(duration.status(), flag);
  return duration;
}

void ManifestFlags::AddInputTo(Flags& flags) {
  flags.Add("-f,--filename", files, "A file, a folder, or - for standard input")
      .Add("-k,--kustomize", kustomizations, "A kustomization, built by kustomize or else kubectl")
      .Add("-R,--recursive", recursive, "Read the folders within a folder too");
  common.AddTo(flags);
  flags.Add("--default-namespace", default_namespace,
            "As --namespace, but manifests may name others");
}

void ManifestFlags::AddTo(Flags& flags, const std::string& set_help) {
  AddInputTo(flags);
  flags.Add("--set", set, set_help);
}

absl::StatusOr<apply::Report> ManifestFlags::Run(Action action) const {
  apply::Options all = options;
  ASSIGN_OR_RETURN(all.timeout, DurationFlag("--timeout", timeout));
  all.policy.set_field_manager("lockstep");
  all.recheck_unchanged = true;
  // One insertion, so that lines from several threads do not mix.
  all.on_wait = [](std::string_view message) { std::cerr << absl::StrCat(message, "\n"); };

  ASSIGN_OR_RETURN(auto manifests, ReadManifests(files, recursive, kustomizations));
  // With --set, the empty output of a generator that failed would prune everything.
  if (has_input() && manifests.empty()) {
    return absl::InvalidArgumentError("the input holds no objects");
  }
  ASSIGN_OR_RETURN(const Cluster cluster, common.Connect());
  const bool has_default = common.ns.empty() && !default_namespace.empty();
  all.default_namespace = has_default ? default_namespace : cluster.ns;
  apply::Discovery discovery(cluster.client);
  RETURN_IF_ERROR(CheckNamespaces(manifests, common.ns, discovery));

  std::optional<apply::Record> record;
  if (!set.empty()) {
    const std::string& ns = all.default_namespace;
    all.policy.set_owner(absl::StrCat("Set/", ns, "/", set));
    ASSIGN_OR_RETURN(record, apply::Record::Load(cluster.client, {ns, "lockstep-set-" + set},
                                                 all.policy.owner()));
  }
  const EmbeddedNaming naming;
  return action({naming, cluster.client, cluster.client, discovery, all}, std::move(manifests),
                record ? &*record : nullptr);
}

void ManifestFlags::Print(const apply::Report& report, std::string_view text) const {
  if (common.json()) {
    PrintJson(ReportAsJson(report));
  } else {
    std::cout << text;
  }
  std::cerr << DescribeWarnings(report);
}

void ApplyFlags::AddTo(Flags& flags) {
  shared.AddTo(flags, "Remember the objects under this name, and prune those that have left");
  flags.Add("--adopt", adopt, "With --set, take over objects that belong to another set")
      .Add("--allow-replace", allow_replace, "Delete and re-create what no update can change")
      .Add("--force-conflicts", force_conflicts, "Take fields from other writers")
      .Add("--take-over-from", take_over_from, "Take all fields of this manager, such as helm")
      .Add("--fixed-names", shared.options.fixed_names,
           "Keep the names of immutable objects as written");
}

absl::StatusOr<apply::Report> ApplyFlags::Run(ManifestFlags::Action action) {
  apply::Options& options = shared.options;
  if (options.keep_versions < 0) return absl::InvalidArgumentError("--keep-versions is negative");
  ASSIGN_OR_RETURN(options.version_grace, DurationFlag("--version-grace", version_grace));
  options.policy.set_adopt(adopt);
  options.policy.set_allow_replace(allow_replace);
  options.policy.set_force_conflicts(force_conflicts);
  options.policy.mutable_take_over_from()->Assign(take_over_from.begin(), take_over_from.end());
  return shared.Run(action);
}

}  // namespace lockstep::cli
