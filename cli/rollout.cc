// lockstep rollout status, history, undo, restart, pause and resume.

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/edit.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/api/patch.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/preview/children.h"
#include "lib/preview/history.h"

namespace lockstep::cli {
namespace {

using preview::Revision;
using Set = view::ConfiguredDaemonSet;

constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

struct RolloutOptions {
  CommonFlags common;
  std::string set;
  std::string node;
  std::string timeout;
  int to_revision = 0;
};

using Action = absl::StatusOr<int> (*)(const Cluster&, const Set&, const RolloutOptions&);

bool IsHeld(const Set& set, std::string_view node) {
  return std::ranges::count(set.spec.held_nodes, node) > 0;
}

// Whether a pod waits for `restart --node`, which the set's status does not show at once.
absl::StatusOr<bool> RestartIsPending(const Cluster& cluster, const Set& set) {
  // The pod of a set that is not rolled out waits without end, and so does that of a skipped node.
  if (view::ReadHealth(set.conditions).reason != "Ready") return false;
  std::vector<std::string> nodes;
  const kube::ListOptions children{.ns = set.key.ns,
                                   .label_selector = absl::StrCat(marks::kSet, "=", set.key.name),
                                   .metadata_only = true};
  const auto note = [&](const Json& manifest) {
    const view::Marked pod(manifest);
    if (!pod.Mark(marks::kRestart).empty()) nodes.emplace_back(pod.Mark(marks::kNode));
  };
  RETURN_IF_ERROR(cluster.client.ForEach(kube::kPods, children, note).status());
  const auto is_skipped = [&](const std::string& node) {
    return IsHeld(set, node) || std::ranges::any_of(set.status.problems, [&](const auto& problem) {
             return problem.node == node;
           });
  };
  // The status lists only some of the nodes that are skipped.
  const bool may_be_unlisted =
      set.status.skipped > std::ssize(set.spec.held_nodes) + std::ssize(set.status.problems);
  return !may_be_unlisted && !std::ranges::all_of(nodes, is_skipped);
}

// Prints the set's progress unless that is `last`. Returns whether the rollout has ended well.
absl::StatusOr<bool> ShowProgress(const Cluster& cluster, const RolloutOptions& options,
                                  Summary& last) {
  ASSIGN_OR_RETURN(const Json manifest,
                   cluster.client.Get(kube::kConfiguredDaemonSets, {cluster.ns, options.set}));
  const Set set(manifest);
  if (const Summary summary = Summary::Of(set); summary != last) {
    std::cout << (options.common.json() ? DumpJson(summary.ToJson())
                                        : summary.ProgressLine(options.set))
              << '\n'
              << std::flush;
    last = summary;
  }
  const view::Health health = HealthOf(set);
  if (health.state == view::Health::State::kStalled) {
    return absl::FailedPreconditionError(
        absl::StrCat("the rollout needs a person: ", health.reason, ": ", health.message));
  }
  if (health.state != view::Health::State::kReady) return false;
  ASSIGN_OR_RETURN(const bool restarts, RestartIsPending(cluster, set));
  return !restarts;
}

absl::StatusOr<int> Status(const Cluster& cluster, const Set& /*set*/,
                           const RolloutOptions& options) {
  ASSIGN_OR_RETURN(const absl::Duration timeout,
                   ParseDuration(options.timeout, absl::ZeroDuration()),
                   WithContext(_, "--timeout"));
  const absl::Time deadline = timeout == absl::ZeroDuration()
                                  ? absl::InfiniteFuture()
                                  : MonotonicClock().TimeNow() + timeout;
  for (Summary last;; SleepFor(kPollInterval, {})) {
    const absl::StatusOr<bool> is_done = ShowProgress(cluster, options, last);
    if (is_done.value_or(false)) return 0;
    // A rollout may take hours, and outlasts a restart of the API server.
    const absl::Status& error = is_done.status();
    if (!error.ok() && !absl::IsUnavailable(error) && !absl::IsDeadlineExceeded(error))
      return error;
    if (MonotonicClock().TimeNow() < deadline) continue;
    return absl::DeadlineExceededError(absl::StrCat("the rollout has not ended after ",
                                                    options.timeout, ": ",
                                                    error.ok() ? last.message : error.message()));
  }
}

absl::StatusOr<int> History(const Cluster& cluster, const Set& set, const RolloutOptions& options) {
  ASSIGN_OR_RETURN(const auto history, preview::ReadHistory(cluster.client, set.key));
  Json revisions = Json::array();
  std::vector<Row> rows = {{"REVISION", "CREATED", "CHANGED"}};
  for (const Revision& each : history) {
    const std::string created = FormatTimestamp(each.created);
    revisions.push_back(
        {{"revision", each.number}, {"created", created}, {"changes", each.changes}});
    const std::string nothing = each.number == 1 ? "(the first)" : "(not known)";
    rows.push_back({absl::StrCat(each.number), created,
                    each.changes.empty() ? nothing : ListSome(each.changes, 6)});
  }
  options.common.json() ? PrintJson({{"revisions", revisions}}) : PrintTable(rows);
  return 0;
}

// The revision with this number, or for zero the one before the spec that the set has now.
absl::StatusOr<Revision> ChooseRevision(const std::vector<Revision>& history, const Json& spec,
                                        int64_t number) {
  if (history.empty()) return absl::NotFoundError("the set has no revision yet");
  const Revision& last = history.back();
  // A spec that the gateway has not recorded, such as a broken one, comes after the last.
  if (number == 0) number = last.spec == spec ? last.number - 1 : last.number;
  const auto chosen = std::ranges::find(history, number, &Revision::number);
  if (chosen == history.end()) {
    return absl::NotFoundError(
        absl::StrCat(number == 0 ? "there is no earlier revision"
                                 : absl::StrCat("there is no revision ", number),
                     "; the history has ", history.front().number, " to ", last.number));
  }
  if (chosen->spec != spec) return *chosen;
  const auto other = std::find_if(history.rbegin(), history.rend(),
                                  [&](const Revision& each) { return each.spec != spec; });
  return absl::FailedPreconditionError(absl::StrCat(
      "revision ", number,
      " has the spec that the set has now. A revision holds no value of a Secret or ConfigMap and "
      "no credential, so change those back yourself",
      other == history.rend()
          ? ""
          : absl::StrCat(". For the last spec that differs, pass --to-revision=", other->number)));
}

absl::StatusOr<int> Undo(const Cluster& cluster, const Set& set, const RolloutOptions& options) {
  ASSIGN_OR_RETURN(const auto history, preview::ReadHistory(cluster.client, set.key));
  const Json current = preview::RevisedPart(set);
  ASSIGN_OR_RETURN(const Revision revision, ChooseRevision(history, current, options.to_revision));
  // Whole fields are replaced, and those that steer a rollout stay as they are now.
  Json patch = Json::array();
  for (const auto& [field, value] : current.items()) {
    if (!revision.spec.contains(field))
      patch.push_back({{"op", "remove"}, {"path", "/spec/" + field}});
  }
  for (const auto& [field, value] : revision.spec.items()) {
    patch.push_back({{"op", "add"}, {"path", "/spec/" + field}, {"value", value}});
  }
  return Make(
      cluster, options.common,
      {&kube::kConfiguredDaemonSets, set.key, patch,
       absl::StrCat("Returned to the spec of revision ", revision.number, ".", kSameChangeInGit)});
}

absl::StatusOr<int> Restart(const Cluster& cluster, const Set& set, const RolloutOptions& options) {
  const Json patch = Trigger(marks::kRestart);
  if (options.node.empty()) {
    return Make(cluster, options.common,
                {&kube::kConfiguredDaemonSets, set.key, patch,
                 "Asked to restart every node's pod, each in its turn."});
  }
  absl::StatusOr<int> result = Make(
      cluster, options.common,
      {&kube::kPods, preview::ChildKey(set.key, options.node), patch,
       absl::StrCat("Asked to restart the pod on ", options.node,
                    IsHeld(set, options.node) ? ", once its hold is lifted." : ", in its turn.")});
  if (!absl::IsNotFound(result.status())) return result;
  return absl::NotFoundError("the set has no pod on node " + options.node);
}

Json PatchOfPaused(const Set& set, std::optional<bool> paused) {
  Set::Spec spec = set.spec;
  spec.rollout = api::OrEmpty(set.spec.rollout);
  spec.rollout->paused = paused;
  return api::PatchOfSpec(set.spec, spec);
}

absl::StatusOr<int> Pause(const Cluster& cluster, const Set& set, const RolloutOptions& options) {
  return Make(cluster, options.common,
              {&kube::kConfiguredDaemonSets, set.key, PatchOfPaused(set, true),
               absl::StrCat("Paused: no further node gets a turn.", kSameChangeInGit)});
}

absl::StatusOr<int> Resume(const Cluster& cluster, const Set& set, const RolloutOptions& options) {
  if (api::OrEmpty(set.spec.rollout).paused != true) {
    return absl::FailedPreconditionError("the set is not paused");
  }
  return Make(cluster, options.common,
              {&kube::kConfiguredDaemonSets, set.key, PatchOfPaused(set, std::nullopt),
               absl::StrCat("Resumed.", kSameChangeInGit)});
}

absl::StatusOr<int> Run(Action action, const RolloutOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(const Json manifest,
                   cluster.client.Get(kube::kConfiguredDaemonSets, {cluster.ns, options.set}));
  return action(cluster, Set(manifest), options);
}

}  // namespace

Verb RolloutVerb(Flags& program) {
  const auto options = std::make_shared<RolloutOptions>();
  Flags& rollout = program.Command("rollout", "Follow and steer a ConfiguredDaemonSet's rollout");
  std::vector<std::pair<const Flags*, Action>> actions;
  const auto add = [&](const char* name, Action action, const char* description) -> Flags& {
    Flags& flags = rollout.Command(name, description);
    flags.Add("set", options->set, "The ConfiguredDaemonSet").Required();
    options->common.AddTo(flags);
    actions.emplace_back(&flags, action);
    return flags;
  };
  add("status", Status, "Show progress until the rollout ends. Exits 1 if it halts")
      .Add("--timeout", options->timeout, "Exit 1 after this long, such as 30m; by default never");
  add("history", History, "List the revisions, and what changed in each");
  add("undo", Undo, "Return to the spec of an earlier revision")
      .Add("--to-revision", options->to_revision, "Its number; by default the one before");
  add("restart", Restart, "Restart each pod in its turn")
      .Add("--node", options->node, "Only this node's");
  add("pause", Pause, "Give no further node a turn");
  add("resume", Resume, "Go on after a pause");
  rollout.Footer(R"(Examples:
  lockstep rollout status nova-compute --timeout 2h
  lockstep rollout undo nova-compute --to-revision 7
  lockstep rollout restart nova-compute --node cmp-17)");
  return {rollout, [options, actions] {
            const auto chosen = std::ranges::find_if(
                actions, [](const auto& each) { return each.first->chosen(); });
            return Run(chosen->second, *options);
          }};
}

}  // namespace lockstep::cli
