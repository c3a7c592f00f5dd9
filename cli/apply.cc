// `lockstep apply`, and `lockstep diff`, which is the same run without its writes.
#include "lib/apply/apply.h"

#include <unistd.h>

#include <cstdlib>

#include "cli/manifest_flags.h"
#include "cli/report.h"
#include "lib/base/status.h"

namespace lockstep::cli {
namespace {

struct ApplyFlags {
  void AddTo(Flags& flags) {
    shared.AddTo(flags, "Remember the objects under this name, and prune those that have left");
    flags.Add("--adopt", adopt, "With --set, take over objects that belong to another set")
        .Add("--allow-replace", allow_replace, "Delete and re-create what no update can change")
        .Add("--force-conflicts", force_conflicts, "Take fields from other writers")
        .Add("--take-over-from", take_over_from, "Take all fields of this manager, such as helm")
        .Add("--fixed-names", shared.options.fixed_names,
             "Keep the names of immutable objects as written");
  }

  absl::StatusOr<apply::Report> Run() {
    apply::Options& options = shared.options;
    if (options.keep_versions < 0) return absl::InvalidArgumentError("--keep-versions is negative");
    ASSIGN_OR_RETURN(options.version_grace, DurationFlag("--version-grace", version_grace));
    options.policy.set_adopt(adopt);
    options.policy.set_allow_replace(allow_replace);
    options.policy.set_force_conflicts(force_conflicts);
    options.policy.mutable_take_over_from()->Assign(take_over_from.begin(), take_over_from.end());
    return shared.Run(apply::Apply);
  }

  ManifestFlags shared;
  bool adopt = false;
  bool allow_replace = false;
  bool force_conflicts = false;
  std::vector<std::string> take_over_from;
  std::string version_grace = "10s";
};

bool WantsColour() {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == '\0');
}

}  // namespace

Verb ApplyVerb(Flags& program) {
  const auto flags = std::make_shared<ApplyFlags>();
  apply::Options& options = flags->shared.options;
  Flags& command = program.Command("apply", "Apply manifests, immutable ones included");
  flags->AddTo(command);
  command.Add("--keep-versions", options.keep_versions, "Unused old versions to keep")
      .Add("--version-grace", flags->version_grace, "How long a superseded version stays at least")
      .Add("--wait", options.wait, "Wait until every object is ready, or one has failed")
      .Add("--timeout", flags->shared.timeout, "How long to wait for that, and for a deletion")
      .NeedsOneOf({"--filename", "--kustomize"})
      .Footer(R"(Exits with 0 unless an object is blocked or failed, or with --wait is not ready.

Examples:
  lockstep apply -f manifests/
  lockstep apply -f secret.yaml --fixed-names --allow-replace
  lockstep apply -k overlays/prod --set shop --wait -o json)");
  return {command, [flags]() -> absl::StatusOr<int> {
            ASSIGN_OR_RETURN(const apply::Report report, flags->Run());
            flags->shared.Print(report, DescribeOutcomes(report));
            return report.ok() && report.ready() ? 0 : 1;
          }};
}

Verb DiffVerb(Flags& program) {
  const auto flags = std::make_shared<ApplyFlags>();
  apply::Options& options = flags->shared.options;
  options.dry_run = true;
  Flags& command = program.Command(
      "diff", "Show each field that differs, who wrote it, and what apply would do");
  flags->AddTo(command);
  command.Add("--additions", options.list_additions, "Also list fields that others added")
      .NeedsOneOf({"--filename", "--kustomize"})
      .Footer(R"(Writes nothing. Exits with 0 for no difference, 1 for some, and 2 for an error.

Examples:
  lockstep diff -f manifests/
  lockstep diff -k overlays/prod --additions)");
  const auto run = [flags]() -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const apply::Report report, flags->Run());
    flags->shared.Print(report, DescribeDifferences(report, WantsColour()));
    const bool failed = std::ranges::any_of(report.objects, [](const apply::Result& object) {
      return object.outcome == apply::Outcome::kFailed;
    });
    return failed ? 2 : report.ok() && !report.changed() ? 0 : 1;
  };
  return {command, run, /*error_exit_code=*/2};
}

}  // namespace lockstep::cli
