#include "lib/apply/delete.h"

#include "lib/apply/plan.h"
#include "lib/apply/prune.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"

namespace lockstep::apply {
namespace {

void PruneAll(const Context& context, Record::Members& members, Report& report) {
  const WantedObjects nothing;
  Backups backups(context);
  Surroundings surroundings(context, nothing);
  LiveVersions live_versions(context);
  PruneDeparted(context, {backups, surroundings}, {}, live_versions, members, report);
}

// An object outlives the version of its kind that its manifest was written for.
absl::Status UseServedVersion(const Context& context, Json& manifest) {
  const std::string& version = StringAt(manifest, "apiVersion");
  const std::string& kind = StringAt(manifest, "kind");
  if (ReasonOf(context.discovery.Find(version, kind).status()) != kube::kUnknownResource)
    return absl::OkStatus();
  const auto served = context.discovery.FindInAnyVersion(version, kind);
  if (served.ok()) manifest["apiVersion"] = served->api_version;
  return ReasonOf(served.status()) == kube::kUnknownResource ? absl::OkStatus() : served.status();
}

}  // namespace

absl::StatusOr<Report> DeleteSet(const Context& context, Record& record) {
  Report report;
  PruneAll(context, record.members, report);
  const bool complete = report.ok() && report.held.empty();
  if (complete) {
    // Only those whose kind the server does not serve are left, and they cannot be waited for.
    for (const auto& [id, member] : record.members) {
      Result& left =
          report.released.emplace_back(Result{.resource = {member.api_version, id.kind, ""},
                                              .key = id.key,
                                              .outcome = Outcome::kReleased});
      left.decision.set_note("the cluster does not serve its kind");
    }
  }
  if (!context.options.dry_run) RETURN_IF_ERROR(complete ? record.Erase() : record.Save());
  return report;
}

absl::StatusOr<Report> DeleteObjects(const Context& context,
                                     std::vector<manifest::Document> manifests) {
  for (manifest::Document& manifest : manifests)
    RETURN_IF_ERROR(UseServedVersion(context, manifest.value));
  ASSIGN_OR_RETURN(std::vector<Step> steps, Prepare(context, std::move(manifests)));
  Report report;
  Record::Members members;
  for (Step& step : steps) {
    const Result& object = step.result;
    // There is no object of a kind that does not exist.
    if (ReasonOf(object.error) == kube::kUnknownResource) continue;
    if (!object.ok()) {
      report.objects.push_back(object);
      continue;
    }
    const Record::Member member{object.resource.api_version, step.prepared.stage(), ""};
    members[{object.resource, object.key, /*family=*/false}] = member;
    // A manifest that only names a Secret does not say whether it has versions.
    if (step.prepared.versioned() || IsConfig(object.resource)) {
      members[{object.resource, object.key, /*family=*/true}] = member;
    }
  }
  if (report.ok()) PruneAll(context, members, report);
  return report;
}

}  // namespace lockstep::apply
