// `lockstep apply`, and `lockstep diff`, which is the same run without its writes.
#include "lib/apply/apply.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "cli/report.h"
#include "cli/verb.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "services/naming/naming.h"

namespace lockstep::cli {
namespace {

namespace v1 = naming::v1;

class EmbeddedNaming final : public apply::Naming {
 public:
  absl::StatusOr<v1::PrepareResponse> Call(const v1::PrepareRequest& request) const override {
    return naming::Prepare(request);
  }
  absl::StatusOr<v1::NameVersionsResponse> Call(
      const v1::NameVersionsRequest& request) const override {
    return naming::NameVersions(request);
  }
  absl::StatusOr<v1::DecideResponse> Call(const v1::DecideRequest& request) const override {
    return naming::Decide(request);
  }
  absl::StatusOr<v1::CollectVersionsResponse> Call(
      const v1::CollectVersionsRequest& request) const override {
    return naming::CollectVersions(request);
  }
};

struct ApplyFlags {
  void AddTo(Flags& flags) {
    flags.Add("-f,--filename", files, "A file, a folder, or - for standard input").Required();
    flags.Add("-R,--recursive", recursive, "Read the folders within a folder too");
    common.AddTo(flags);
    flags.Add("--allow-replace", allow_replace, "Delete and re-create what no update can change")
        .Add("--force-conflicts", force_conflicts, "Take fields from other writers")
        .Add("--fixed-names", options.fixed_names, "Keep the names of immutable objects as written")
        .Add("--set", set, "Remember the objects under this name, and prune those that have left")
        .Add("--adopt", adopt, "With --set, take over objects that belong to another set");
  }

  CommonFlags common;
  std::vector<std::string> files;
  bool recursive = false;
  bool allow_replace = false;
  bool force_conflicts = false;
  std::string set;
  bool adopt = false;
  std::string timeout = "5m";
  std::string version_grace = "10s";
  apply::Options options;
};

absl::StatusOr<absl::Duration> DurationFlag(std::string_view flag, std::string_view text) {
  absl::StatusOr<absl::Duration> duration = ParseDuration(text, absl::ZeroDuration());
  if (!duration.ok()) return WithContext(duration.status(), flag);
  return duration;
}

absl::StatusOr<apply::Options> MakeOptions(const ApplyFlags& flags) {
  apply::Options options = flags.options;
  if (options.keep_versions < 0) return absl::InvalidArgumentError("--keep-versions is negative");
  ASSIGN_OR_RETURN(options.deletion_timeout, DurationFlag("--timeout", flags.timeout));
  ASSIGN_OR_RETURN(options.version_grace, DurationFlag("--version-grace", flags.version_grace));
  options.policy.set_field_manager("lockstep");
  options.policy.set_allow_replace(flags.allow_replace);
  options.policy.set_force_conflicts(flags.force_conflicts);
  options.policy.set_adopt(flags.adopt);
  options.recheck_unchanged = true;
  // One insertion, so that lines from several threads do not mix.
  options.on_wait = [](std::string_view message) { std::cerr << absl::StrCat(message, "\n"); };
  return options;
}

absl::StatusOr<apply::Report> Run(const ApplyFlags& flags) {
  ASSIGN_OR_RETURN(apply::Options options, MakeOptions(flags));
  ASSIGN_OR_RETURN(auto manifests, ReadManifests(flags.files, flags.recursive));
  // With --set, the empty output of a generator that failed would prune everything.
  if (manifests.empty()) return absl::InvalidArgumentError("the input holds no objects");
  ASSIGN_OR_RETURN(const Cluster cluster, flags.common.Connect());
  options.default_namespace = cluster.ns;

  apply::Discovery discovery(cluster.client);
  for (const auto& [object, origin] : manifests) {
    const std::string& ns = StringAt(object, "metadata", "namespace");
    if (flags.common.ns.empty() || ns.empty() || ns == flags.common.ns) continue;
    const auto resource = discovery.Find(StringAt(object, "apiVersion"), StringAt(object, "kind"));
    if (resource.ok() && !resource->namespaced) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        origin, ": the namespace \"", ns, "\" does not match --namespace ", flags.common.ns));
  }

  std::optional<apply::Record> record;
  if (!flags.set.empty()) {
    options.policy.set_owner(absl::StrCat("Set/", cluster.ns, "/", flags.set));
    ASSIGN_OR_RETURN(record,
                     apply::Record::Load(cluster.client, {cluster.ns, "lockstep-set-" + flags.set},
                                         options.policy.owner()));
  }
  const EmbeddedNaming naming;
  return apply::Apply({naming, cluster.client, cluster.client, discovery, options},
                      std::move(manifests), record ? &*record : nullptr);
}

void Print(const ApplyFlags& flags, const apply::Report& report, std::string_view text) {
  if (flags.common.json()) {
    PrintJson(ReportAsJson(report));
  } else {
    std::cout << text;
  }
  std::cerr << DescribeWarnings(report);
}

bool WantsColour() {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == '\0');
}

}  // namespace

Verb ApplyVerb(Flags& program) {
  const auto flags = std::make_shared<ApplyFlags>();
  Flags& command = program.Command("apply", "Apply manifests, immutable ones included");
  flags->AddTo(command);
  command.Add("--keep-versions", flags->options.keep_versions, "Unused old versions to keep")
      .Add("--version-grace", flags->version_grace, "How long a superseded version stays at least")
      .Add("--timeout", flags->timeout, "How long to wait for a deleted object to go")
      .Footer(R"(Exits with 0 unless an object is blocked or failed.

Examples:
  lockstep apply -f manifests/
  lockstep apply -f secret.yaml --fixed-names --allow-replace
  kustomize build | lockstep apply -f - --set shop -o json)");
  return {command, [flags]() -> absl::StatusOr<int> {
            ASSIGN_OR_RETURN(const apply::Report report, Run(*flags));
            Print(*flags, report, DescribeOutcomes(report));
            return report.ok() ? 0 : 1;
          }};
}

Verb DiffVerb(Flags& program) {
  const auto flags = std::make_shared<ApplyFlags>();
  flags->options.dry_run = true;
  Flags& command = program.Command(
      "diff", "Show each field that differs, who wrote it, and what apply would do");
  flags->AddTo(command);
  command.Add("--additions", flags->options.list_additions, "Also list fields that others added")
      .Footer(R"(Writes nothing. Exits with 0 for no difference, 1 for some, and 2 for an error.

Examples:
  lockstep diff -f manifests/
  kustomize build | lockstep diff -f - --additions)");
  const auto run = [flags]() -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const apply::Report report, Run(*flags));
    Print(*flags, report, DescribeDifferences(report, WantsColour()));
    const bool failed = std::ranges::any_of(report.objects, [](const apply::Result& object) {
      return object.outcome == apply::Outcome::kFailed;
    });
    return failed ? 2 : report.ok() && !report.changed() ? 0 : 1;
  };
  return {command, run, /*error_exit_code=*/2};
}

}  // namespace lockstep::cli
