// `lockstep apply`, and `lockstep diff`, which is the same run without its writes.
#include "lib/apply/apply.h"

#include "cli/manifest_flags.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/status.h"

namespace lockstep::cli {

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
            ASSIGN_OR_RETURN(const apply::Report report, flags->Run(apply::Apply));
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
    ASSIGN_OR_RETURN(const apply::Report report, flags->Run(apply::Apply));
    flags->shared.Print(report, DescribeDifferences(report, WantsColour()));
    const bool failed = std::ranges::any_of(report.objects, [](const apply::Result& object) {
      return object.outcome == apply::Outcome::kFailed;
    });
    return failed ? 2 : report.ok() && !report.changed() ? 0 : 1;
  };
  return {command, run, /*error_exit_code=*/2};
}

}  // namespace lockstep::cli
