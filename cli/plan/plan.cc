// `lockstep plan`: finds the sets that an input may reach, and plans each.

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "cli/manifest_flags.h"
#include "cli/plan/print.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/kube/error.h"
#include "lib/preview/node.h"
#include "lib/preview/observe.h"

namespace lockstep::cli {
namespace {

using SetPtr = std::shared_ptr<const view::ConfiguredDaemonSet>;

// From this many nodes on, a plan says how far it has come.
constexpr size_t kLargeFleet = 500;
constexpr absl::Duration kProgressInterval = absl::Seconds(2);

// A set as it is and as it will be. `before` is null for a new one.
struct Candidate {
  SetPtr before;
  SetPtr after;
  // Null if the input does not have it.
  const Overlay::Entry* entry = nullptr;
};

std::set<std::string> NamespacesWithChangedSources(const Overlay& overlay) {
  std::set<std::string> namespaces;
  for (const auto* kind : {&kube::kSecrets, &kube::kConfigMaps, &kube::kAmqpUsers}) {
    for (const auto& [key, entry] : overlay.Of(*kind)) {
      if (entry.changed) namespaces.insert(key.ns);
    }
  }
  return namespaces;
}

// A Secret in a server's namespace may be the authority that goes into each credential.
bool ReadsFrom(const view::ConfiguredDaemonSet& set, const std::set<std::string>& namespaces) {
  const auto has_server_there = [&](const auto& user) {
    return user.has_value() && namespaces.contains(user->server_ref.namespace_);
  };
  return namespaces.contains(set.key.ns) || has_server_there(set.spec.amqp_user) ||
         std::ranges::any_of(set.spec.amqp_users,
                             [&](const auto& user) { return has_server_there(user.spec); });
}

bool HasTemplatedNames(const Candidate& candidate) {
  const view::ConfiguredDaemonSet& set = *candidate.after;
  return std::ranges::count(set.IndexTerms(), view::SetsWithTemplatedNamesIn(set.key.ns)) > 0;
}

class Planner {
 public:
  Planner(const apply::Context& context, DryRun run)
      : client_(context.client),
        default_namespace_(context.options.default_namespace),
        overlay_(std::move(run.overlay)),
        missing_rights_(std::move(run.missing_rights)),
        plan_{.report = std::move(run.report)} {}

  absl::StatusOr<Plan> Run() && {
    ASSIGN_OR_RETURN(const auto by_namespace, FindCandidates());
    for (const auto& [ns, candidates] : by_namespace) {
      Snapshot snapshot(client_);
      RETURN_IF_ERROR(Read(snapshot, ns, std::ranges::any_of(candidates, HasTemplatedNames)));
      for (const Candidate& candidate : candidates) RETURN_IF_ERROR(Add(snapshot, candidate));
    }
    const std::string warnings = DescribeWarnings(plan_.report);
    for (std::string_view line : absl::StrSplit(warnings, '\n')) {
      if (absl::ConsumePrefix(&line, "warning: ")) plan_.warnings.emplace_back(line);
    }
    if (!missing_rights_.empty()) {
      plan_.warnings.push_back(
          absl::StrCat("the API server has not checked all of this, since the account may not ",
                       absl::StrJoin(missing_rights_, ", ")));
    }
    return std::move(plan_);
  }

 private:
  // Those of all namespaces if that is needed and allowed, or else those of `namespaces`.
  absl::StatusOr<std::vector<Json>> ListSets(std::set<std::string> namespaces,
                                             bool reaches_every_namespace) {
    const kube::Client client = client_.Without(kube::Object::kUnread);
    if (reaches_every_namespace || overlay_.ChangesAny(kube::kSecrets)) {
      absl::StatusOr<std::vector<Json>> all = client.List(kube::kConfiguredDaemonSets, {});
      if (!absl::IsPermissionDenied(all.status())) return all;
    }
    if (reaches_every_namespace) {
      namespaces.insert(default_namespace_);
      plan_.warnings.push_back(
          absl::StrCat("the input may also reach sets outside ", absl::StrJoin(namespaces, ", "),
                       ", but the account may not list configureddaemonsets in all namespaces"));
    }
    std::vector<Json> sets;
    for (const std::string& ns : namespaces) {
      ASSIGN_OR_RETURN(std::vector<Json> more,
                       client.List(kube::kConfiguredDaemonSets, {.ns = ns}));
      std::ranges::move(more, std::back_inserter(sets));
    }
    return sets;
  }

  // By namespace.
  absl::StatusOr<std::map<std::string, std::vector<Candidate>>> FindCandidates() {
    const std::set<std::string> with_sources = NamespacesWithChangedSources(overlay_);
    const bool reaches_all =
        overlay_.ChangesAny(kube::kNodes) || overlay_.ChangesAny(kube::kAmqpServers);
    std::set<std::string> namespaces = with_sources;
    std::map<kube::Key, Candidate> candidates;
    for (const auto& [key, entry] : overlay_.Of(kube::kConfiguredDaemonSets)) {
      namespaces.insert(key.ns);
      if (entry.object.is_null()) continue;
      candidates[key] = {.after = std::make_shared<view::ConfiguredDaemonSet>(entry.object),
                         .entry = &entry};
    }
    const absl::StatusOr<std::vector<Json>> listed = ListSets(namespaces, reaches_all);
    // Without the CRD, there is no set yet.
    if (ReasonOf(listed.status()) != kube::kUnknownResource) RETURN_IF_ERROR(listed.status());
    for (const Json& manifest : listed.value_or(std::vector<Json>())) {
      const auto live = std::make_shared<const view::ConfiguredDaemonSet>(manifest);
      const Overlay::Entry* entry = overlay_.Find(kube::kConfiguredDaemonSets, live->key);
      if (entry == nullptr && !reaches_all && !ReadsFrom(*live, with_sources)) continue;
      Candidate& candidate = candidates[live->key];
      candidate.before = live;
      if (candidate.after != nullptr) continue;
      const auto after = std::make_shared<view::ConfiguredDaemonSet>(*live);
      after->deleting |= entry != nullptr;
      candidate.after = after;
    }
    std::map<std::string, std::vector<Candidate>> by_namespace;
    for (auto& [key, candidate] : candidates) by_namespace[key.ns].push_back(std::move(candidate));
    return by_namespace;
  }

  absl::Status ListNodes() {
    NodeInfos& nodes = live_nodes_.emplace();
    const auto add = [&](const Json& node) {
      nodes.emplace(kube::Key::Of(node).name, node);
      if (nodes.size() == kLargeFleet) std::cerr << "Reading the cluster\n";
    };
    RETURN_IF_ERROR(
        client_.Without(preview::Node::kUnread).ForEach(kube::kNodes, {}, add).status());
    nodes_ = WithNodesOf(overlay_, nodes);
    return absl::OkStatus();
  }

  // The Nodes are listed once, beside the first namespace. The error names all that failed.
  absl::Status Read(Snapshot& snapshot, const std::string& ns, bool keep_sources) {
    absl::Status objects;
    absl::Status nodes;
    ParallelFor(live_nodes_ ? 1 : 2, 2, [&](size_t i) {
      i == 0 ? objects = snapshot.ReadNamespace(ns, keep_sources) : nodes = ListNodes();
    });
    if (objects.ok() || nodes.ok()) return objects.ok() ? nodes : objects;
    return WithContext(nodes, objects.message());
  }

  absl::Status Add(const Snapshot& snapshot, const Candidate& candidate) {
    const kube::Key& key = candidate.after->key;
    ASSIGN_OR_RETURN(const preview::State state, ReadState(client_, key));
    const Overlay nothing;
    std::optional<SetView> before;
    if (candidate.before) before.emplace(snapshot, nothing, *live_nodes_, candidate.before, state);
    const SetView after(snapshot, overlay_, nodes_, candidate.after, state);

    NodeNames nodes = preview::NodesWithChildren(snapshot.caches(), key);
    for (const auto& [name, unused] : nodes_) nodes.push_back(name);
    std::ranges::sort(nodes);
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    absl::Time told_at = absl::InfinitePast();
    const auto tell = [&](size_t done) {
      if (nodes.size() < kLargeFleet || absl::Now() < told_at + kProgressInterval) return;
      told_at = absl::Now();
      std::cerr << "Planning " << key.ToString() << ": " << done << " of " << nodes.size()
                << " nodes\n";
    };
    ASSIGN_OR_RETURN(SetPlan set, PlanSet(before ? &*before : nullptr, after, nodes, tell),
                     WithContext(_, "planning " + key.ToString()));
    missing_rights_.merge(set.missing_rights);
    for (const std::string& warning : set.warnings) {
      plan_.warnings.push_back(absl::StrCat(key.ToString(), ": ", warning));
    }
    if (candidate.entry != nullptr) set.origin = candidate.entry->origin;
    if (candidate.entry != nullptr || set.HasEffect()) plan_.sets.push_back(std::move(set));
    return absl::OkStatus();
  }

  const kube::Client& client_;
  const std::string default_namespace_;
  const Overlay overlay_;
  std::set<std::string> missing_rights_;
  Plan plan_;
  std::optional<NodeInfos> live_nodes_;
  // With the input laid over them.
  NodeInfos nodes_;
};

absl::StatusOr<int> Run(ApplyFlags& flags) {
  Plan plan;
  const auto make_plan = [&](const apply::Context& context,
                             std::vector<manifest::Document> manifests,
                             apply::Record* record) -> absl::StatusOr<apply::Report> {
    ASSIGN_OR_RETURN(DryRun run, DryRunApply(context, std::move(manifests), record));
    ASSIGN_OR_RETURN(plan, Planner(context, std::move(run)).Run());
    return apply::Report();
  };
  RETURN_IF_ERROR(flags.Run(make_plan).status());
  if (const CommonFlags& common = flags.shared.common; common.json()) {
    PrintJson(PlanAsJson(plan));
    for (const std::string& warning : plan.warnings) std::cerr << "warning: " << warning << '\n';
  } else {
    std::cout << (common.output == "markdown" ? PlanAsMarkdown(plan)
                                              : PlanAsText(plan, WantsColour()));
  }
  if (plan.Fails()) return 2;
  return plan.report.changed() ? 1 : 0;
}

}  // namespace

Verb PlanVerb(Flags& program) {
  const auto flags = std::make_shared<ApplyFlags>();
  flags->shared.options.dry_run = true;
  flags->shared.common.formats.emplace_back("markdown");
  Flags& command = program.Command(
      "plan", "Show what applying would do to the fleet: restarts, users and rendered configs");
  flags->AddTo(command);
  command.NeedsOneOf({"--filename", "--kustomize"})
      .Footer(
          R"(Writes nothing. Exits with 0 for no change, 1 for some, and 2 if anything would fail.

Examples:
  lockstep plan -f manifests/
  lockstep plan -k overlays/prod -o markdown > comment.md
  helm template nova ./chart | lockstep plan -f - --fixed-names)");
  return {command, [flags] { return Run(*flags); }, /*error_exit_code=*/2};
}

}  // namespace lockstep::cli
