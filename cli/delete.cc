// `lockstep delete`.
#include "lib/apply/delete.h"

#include <iostream>

#include "cli/manifest_flags.h"
#include "cli/report.h"
#include "lib/base/status.h"

namespace lockstep::cli {
namespace {

absl::StatusOr<apply::Report> Delete(const apply::Context& context,
                                     std::vector<manifest::Document> manifests,
                                     apply::Record* record) {
  if (record == nullptr) return apply::DeleteObjects(context, std::move(manifests));
  if (record->members.empty()) {
    std::cerr << "warning: the namespace " << context.options.default_namespace
              << " has no such set, or the set has no objects\n";
  }
  return apply::DeleteSet(context, *record);
}

absl::StatusOr<int> Run(ManifestFlags& flags) {
  if (flags.has_input() && !flags.set.empty()) {
    return absl::InvalidArgumentError(
        "give either --set, which deletes the whole set, or manifests");
  }
  flags.options.policy.set_named(flags.set.empty());
  ASSIGN_OR_RETURN(apply::Report report, flags.Run(Delete));
  std::ranges::move(report.released, std::back_inserter(report.objects));
  flags.Print(report, DescribeOutcomes(report));
  return report.ok() && report.held.empty() ? 0 : 1;
}

}  // namespace

Verb DeleteVerb(Flags& program) {
  const auto flags = std::make_shared<ManifestFlags>();
  flags->options.wait = true;
  Flags& command = program.Command("delete", "Delete a set, or the objects that manifests name");
  flags->AddTo(command, "Prune all objects of this set, and forget it");
  command.Add("--dry-run", flags->options.dry_run, "Write nothing, and say what would go")
      .Add("--wait", flags->options.wait, "Wait until the objects have gone; on by default")
      .Add("--timeout", flags->timeout, "How long to wait for an object to go")
      .NeedsOneOf({"--set", "--filename", "--kustomize"})
      .Footer(R"(It keeps what pruning keeps, and lists that as released.
Exits with 0 unless an object is blocked, has failed, or is still in use.

Examples:
  lockstep delete --set shop --dry-run
  lockstep delete --set shop
  lockstep delete -f secret.yaml)");
  return {command, [flags] { return Run(*flags); }};
}

}  // namespace lockstep::cli
