// lockstep explain: runs the gateway's own assessment of one node here, from live reads.

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/preview/ask.h"
#include "lib/preview/node.h"
#include "lib/preview/saved_pod_page.h"
#include "lib/view/conditions.h"
#include "services/naming/naming.h"
#include "services/nodes/place.h"
#include "services/nodes/plan_node.h"
#include "services/nodes/soaks.h"

namespace lockstep::cli {
namespace {

using preview::Assessment;
using preview::Children;
using preview::Inputs;
using preview::SavedPod;
using preview::SavedPodPage;
using preview::State;

constexpr const char* kMask = "********";

struct Options {
  CommonFlags common;
  std::string set;
  std::string node;
};

// Null unless it exists and has this owner.
template <typename T>
absl::StatusOr<std::shared_ptr<const T>> ReadOwned(const Cluster& cluster,
                                                   const kube::Resource& resource,
                                                   const std::string& name,
                                                   const std::string& owner) {
  if (name.empty()) return nullptr;
  ASSIGN_OR_RETURN(const Json manifest, cluster.client.Find(resource, {cluster.ns, name}));
  if (StringAt(manifest, "metadata", "annotations", marks::kOwner) != owner) return nullptr;
  return std::make_shared<const T>(manifest);
}

absl::StatusOr<std::optional<SavedPod>> ReadSavedPod(const Cluster& cluster,
                                                     const Options& options) {
  for (int number = 0;; ++number) {
    const kube::Key key{cluster.ns, SavedPodPage::SecretName(options.set, number)};
    ASSIGN_OR_RETURN(const Json secret, cluster.client.Find(kube::kSecrets, key));
    auto saved = SavedPodPage::FromData(*view::DecodeData(secret)).Get(options.node);
    if (saved || secret.is_null()) return saved;
  }
}

absl::StatusOr<Children> ReadChildren(const Cluster& cluster, const Options& options) {
  const std::string owner = view::OwnerMark(kube::kConfiguredDaemonSets, options.set);
  const std::string name = preview::ChildKey({cluster.ns, options.set}, options.node).name;
  Children children{.node = options.node};
  ASSIGN_OR_RETURN(children.pod, ReadOwned<view::Pod>(cluster, kube::kPods, name, owner));
  ASSIGN_OR_RETURN(children.user,
                   ReadOwned<view::AmqpUser>(cluster, kube::kAmqpUsers, name, owner));
  ASSIGN_OR_RETURN(children.drain, ReadOwned<preview::Job>(cluster, kube::kJobs, name, owner));
  if (children.user != nullptr) {
    ASSIGN_OR_RETURN(
        const auto secret,
        ReadOwned<view::Config>(cluster, kube::kSecrets, children.user->status.secret_name,
                                view::OwnerMark(kube::kAmqpUsers, name)));
    if (secret != nullptr) children.credential = secret->credential;
  }
  ASSIGN_OR_RETURN(children.saved, ReadSavedPod(cluster, options));
  if (children.pod == nullptr) return children;
  for (const manifest::Reference& reference : children.pod->references) {
    const kube::Resource& resource = preview::ConfigResource(reference.kind);
    ASSIGN_OR_RETURN(const auto config,
                     ReadOwned<view::Config>(cluster, resource, reference.name, owner));
    if (config != nullptr) children.configs.push_back({&resource, config, /*in_use=*/true});
  }
  return children;
}

absl::StatusOr<Inputs> ReadInputs(const Cluster& cluster, const Options& options) {
  const kube::Key key{cluster.ns, options.set};
  ASSIGN_OR_RETURN(const Json set, cluster.client.Get(kube::kConfiguredDaemonSets, key));
  ASSIGN_OR_RETURN(const Json stored, cluster.client.Find(kube::kSecrets, State::KeyFor(key)));
  State state = State::FromData(*view::DecodeData(stored))
                    .value_or(State{.naming_key = Secret(RandomBytes(32))});
  return Inputs(std::make_shared<const view::ConfiguredDaemonSet>(set), std::move(state),
                [&](const kube::Resource& resource,
                    const kube::Key& source) -> absl::StatusOr<std::shared_ptr<const StringMap>> {
                  ASSIGN_OR_RETURN(const Json object, cluster.client.Get(resource, source));
                  return view::DecodeData(object);
                });
}

absl::StatusOr<Assessment> Assess(const Inputs& inputs, const Children& children,
                                  const nodes::NodePtr& node) {
  const preview::Deciders here{
      .place_nodes =
          [&](nodes::v1::PlaceNodesRequest request) {
            request.set_explain(true);
            return nodes::PlaceNodes(request, {node});
          },
      .plan_nodes = nodes::PlanNodes,
      .render = [](const auto& request) { return naming::Render(request); },
      .name_versions = naming::NameVersions,
      .collect_versions = naming::CollectVersions};
  preview::NodePlanCache plans;
  plans.Adopt(inputs.state.record);
  ASSIGN_OR_RETURN(auto assessed,
                   preview::Assess(here, inputs, plans, {children}, {}, absl::Now()));
  return std::move(assessed.nodes.front());
}

// What the pod refers to and the cluster lacks, which would keep the pod from starting.
absl::StatusOr<std::vector<std::string>> FindMissing(const Cluster& cluster,
                                                     const Children& children) {
  std::vector<std::string> missing;
  if (children.pod == nullptr || children.pod->ready_since) return missing;
  for (const manifest::Reference& reference : children.pod->references) {
    ASSIGN_OR_RETURN(const Json object, cluster.client.Find(preview::ConfigResource(reference.kind),
                                                            {cluster.ns, reference.name}));
    if (object.is_null()) missing.push_back(absl::StrCat(reference.kind, "/", reference.name));
  }
  return missing;
}

// Secrets are masked before rendering, not after, so no template function can carry one through.
void Mask(Inputs& inputs, Children& children) {
  for (nodes::v1::ValueSource& source : inputs.sources) {
    for (auto& [key, value] : *source.mutable_data()) {
      if (source.secret()) value = kMask;
    }
  }
  children.configs.clear();
  if (children.credential.empty()) return;
  StringMap credential = children.credential.Unpack();
  const std::string password = credential["password"];
  for (const char* key : marks::kSecretKeys) {
    std::string& value = credential[key];
    if (absl::StrReplaceAll({{password, kMask}}, &value) == 0) value = kMask;
  }
  children.credential = PackedMap(credential);
}

std::string WaitingFor(const Inputs& inputs, const nodes::v1::Report& report) {
  const bool soaking = view::ReadHealth(inputs.set->conditions).reason != "Paused" &&
                       nodes::WaitsForSoak(inputs.state.record, report);
  return soaking ? "the canaries' soak" : report.waiting_for();
}

Json Describe(const Inputs& inputs, const Assessment& real, const Assessment& masked) {
  const nodes::v1::Fit& fit = real.placement.fit();
  const nodes::v1::Report& report = real.step.report();
  const view::Health health = view::ReadHealth(inputs.set->conditions);
  const Children& children = real.children;
  Json result = {
      {"node", children.node},
      {"selected", fit.may_start()},
      {"kept", fit.may_keep()},
      {"why", fit.may_start() ? "it meets the template's nodeSelector, affinity and tolerations"
                              : fit.why_not()},
      {"pod", children.pod == nullptr ? "" : children.pod->key.name},
      {"username", children.user == nullptr ? "" : children.user->status.username},
      {"updated", report.updated()},
      {"available", report.available()},
      {"waitingFor", WaitingFor(inputs, report)},
      {"problem", report.problem().message()},
      {"setStatus", absl::StrCat(health.reason, ": ", health.message)},
      {"values", Json::array()},
      {"configs", Json::array()},
      {"renderError", masked.successor.error.message()}};
  // Only the gateway knows how its last write went.
  for (const auto& problem : inputs.set->status.problems) {
    if (problem.node == children.node) {
      result["problem"] = problem.message;
    }
  }
  for (const nodes::v1::ValueOrigin& origin : masked.placement.origins()) {
    result["values"].push_back({{"path", origin.path()},
                                {"value", ParseJson(origin.value()).value_or(Json())},
                                {"layer", origin.layer()}});
  }
  for (const preview::WantedConfig& config : masked.successor.configs) {
    const Json manifest = ParseJson(config.manifest_to_create).value_or(Json());
    result["configs"].push_back(
        {{"name", StringAt(manifest, "metadata", "annotations", marks::kVersionOf)},
         {"kind", config.resource->kind},
         {"files", *view::DecodeData(manifest)}});
  }
  return result;
}

void Print(const Json& result) {
  const auto text = [&](const char* field) { return StringAt(result, field); };
  const auto yes_or_no = [&](const char* field) { return result[field] == true ? "yes" : "no"; };
  const bool only_kept = result["kept"] == true && result["selected"] == false;
  std::vector<Row> facts = {
      {"Node:", text("node")},
      {"Selected:", absl::StrCat(yes_or_no("selected"), ", ", text("why"),
                                 only_kept ? "; a running pod may stay" : "")},
      {"Pod:", text("pod").empty() ? "none"
                                   : absl::StrCat(text("pod"), " (updated: ", yes_or_no("updated"),
                                                  ", available: ", yes_or_no("available"), ")")},
      {"Broker user:", text("username")},
      {"Waiting for:", text("waitingFor").empty() ? "nothing" : text("waitingFor")},
      {"Problem:", text("problem")},
      {"Missing:", absl::StrJoin(AsStrings(result["missing"]), ", ")},
      {"Set:", text("setStatus")}};
  std::erase_if(facts, [](const Row& row) { return row[1].empty(); });
  PrintTable(facts);

  std::vector<Row> values = {{"KEY", "SET BY", "VALUE"}};
  for (const Json& value : result["values"]) {
    values.push_back({StringAt(value, "path"), StringAt(value, "layer"), DumpJson(value["value"])});
  }
  if (values.size() > 1) {
    std::cout << "\nValues:\n";
    PrintTable(values, "  ");
  }
  for (const Json& config : result["configs"]) {
    for (const auto& [file, content] : config["files"].items()) {
      std::cout << '\n'
                << StringAt(config, "kind") << ' ' << StringAt(config, "name") << ", " << file
                << ":\n";
      for (const std::string_view line :
           absl::StrSplit(absl::StripSuffix(AsString(content), "\n"), '\n')) {
        std::cout << "  " << line << '\n';
      }
    }
  }
  if (!text("renderError").empty()) {
    std::cout << "\nThe config cannot be shown: " << text("renderError") << '\n';
  }
}

absl::StatusOr<int> Run(const Options& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(cluster, options));
  ASSIGN_OR_RETURN(Children children, ReadChildren(cluster, options));
  ASSIGN_OR_RETURN(const Json manifest, cluster.client.Find(kube::kNodes, {.name = options.node}));
  const nodes::NodePtr node =
      manifest.is_null() ? nullptr
                         : std::make_shared<const nodes::v1::Node>(preview::TrimNode(manifest));
  ASSIGN_OR_RETURN(const Assessment real, Assess(inputs, children, node));
  Mask(inputs, children);
  ASSIGN_OR_RETURN(const Assessment masked, Assess(inputs, children, node));
  Json result = Describe(inputs, real, masked);
  ASSIGN_OR_RETURN(result["missing"], FindMissing(cluster, children));
  options.common.json() ? PrintJson(result) : Print(result);
  return 0;
}

}  // namespace

Verb ExplainVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
  Flags& flags =
      program.Command("explain", "Say what a ConfiguredDaemonSet does on one node, and why");
  flags.Add("set", options->set, "The ConfiguredDaemonSet")
      .Required()
      .Add("--node", options->node, "The node")
      .Required();
  options->common.AddTo(flags);
  flags.Footer(R"(It reads the set's Secrets, and prints its config with their values masked.

Examples:
  lockstep explain nova-compute --node cmp-17
  lockstep explain nova-compute --node cmp-17 -o json | jq .waitingFor)");
  return {flags, [options] { return Run(*options); }};
}

}  // namespace lockstep::cli
