// lockstep rotate, revoke, hold and approve.

#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/edit.h"
#include "cli/verb.h"
#include "lib/api/patch.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/preview/children.h"
#include "lib/view/conditions.h"

namespace lockstep::cli {
namespace {

struct InterventionOptions {
  CommonFlags common;
  std::string target;
  std::string node;
  std::string token;
  bool undo = false;
};

struct Target {
  bool IsSet() const { return resource == &kube::kConfiguredDaemonSets; }
  kube::Key key() const { return kube::Key::Of(object); }

  const kube::Resource* resource;
  Json object;
};

// "NAME", or "KIND/NAME" where a set and a user share the name.
absl::StatusOr<Target> FindTarget(const Cluster& cluster, const std::string& text) {
  const size_t slash = text.find('/');
  const bool has_kind = slash != std::string::npos;
  const std::string kind = has_kind ? absl::AsciiStrToLower(text.substr(0, slash)) : "";
  const std::string name = has_kind ? text.substr(slash + 1) : text;
  const std::pair<const kube::Resource*, std::set<std::string>> kinds[] = {
      {&kube::kConfiguredDaemonSets, {"", "set", "cds", "configureddaemonset"}},
      {&kube::kAmqpUsers, {"", "user", "amqpuser"}}};
  std::vector<Target> found;
  for (const auto& [resource, spellings] : kinds) {
    if (!spellings.contains(kind)) continue;
    ASSIGN_OR_RETURN(Json object, cluster.client.Find(*resource, {cluster.ns, name}));
    if (!object.is_null()) found.push_back({resource, std::move(object)});
  }
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return absl::NotFoundError(absl::StrCat("there is no ConfiguredDaemonSet or AMQPUser \"", text,
                                            "\" in namespace ", cluster.ns));
  }
  return absl::InvalidArgumentError(absl::StrCat("both a set and a user are named ", name,
                                                 "; say set/", name, " or user/", name));
}

absl::Status NodeNeedsASet() {
  return absl::InvalidArgumentError("--node goes with a ConfiguredDaemonSet");
}

// The AMQPUsers that the set has for one node, or would have.
std::vector<kube::Key> UsersOf(const view::ConfiguredDaemonSet& set, const std::string& node) {
  std::vector<kube::Key> keys;
  if (set.spec.amqp_user) keys.push_back(preview::ChildKey(set.key, node));
  for (const auto& user : set.spec.amqp_users) {
    if (user.spec) keys.push_back(preview::ChildKey(set.key, node, user.as));
  }
  return keys;
}

// The target itself, or with --node each of that node's users.
absl::StatusOr<std::vector<Target>> FindWhatToRotate(const Cluster& cluster,
                                                     const InterventionOptions& options) {
  ASSIGN_OR_RETURN(const Target target, FindTarget(cluster, options.target));
  if (!target.IsSet()) {
    if (!options.node.empty()) return NodeNeedsASet();
    return std::vector{target};
  }
  const std::vector<kube::Key> keys =
      UsersOf(view::ConfiguredDaemonSet(target.object), options.node);
  if (keys.empty()) {
    return absl::FailedPreconditionError(
        "the set has no amqpUser, so there is nothing to rotate; a shared AMQPUser is rotated by "
        "its own name");
  }
  if (options.node.empty()) return std::vector{target};
  std::vector<Target> users;
  for (const kube::Key& key : keys) {
    ASSIGN_OR_RETURN(Json user, cluster.client.Find(kube::kAmqpUsers, key));
    if (!user.is_null()) users.push_back({&kube::kAmqpUsers, std::move(user)});
  }
  if (users.empty()) return absl::NotFoundError("the set has no user on node " + options.node);
  return users;
}

absl::StatusOr<int> Rotate(const InterventionOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(const std::vector<Target> targets, FindWhatToRotate(cluster, options));
  std::vector<std::string> names;
  for (const Target& target : targets) {
    // A set has neither of these.
    const view::AmqpUser user(target.object);
    if (user.spec.password_secret_key_ref) {
      return absl::FailedPreconditionError("its password is supplied; change that in its Secret");
    }
    if (user.IsRevoked()) {
      return absl::FailedPreconditionError(
          "it is revoked; `lockstep revoke --undo` issues a new credential");
    }
    names.push_back(user.key.name);
  }
  const Target& first = targets.front();
  const Json patch = Trigger(marks::kRotate);
  for (const Target& other : targets | std::views::drop(1)) {
    RETURN_IF_ERROR(
        cluster.client.Patch(*other.resource, other.key(), patch, {.field_manager = "lockstep-cli"})
            .status());
  }
  return Make(cluster, options.common,
              {first.resource, first.key(), patch,
               absl::StrCat("Asked to rotate ", first.resource->kind, " ", ListSome(names, 9),
                            ". An old user stays until nothing holds it.")});
}

// One of a set's lists of nodes, and the words for editing it.
struct NodeList {
  api::List<std::string> api::configured_daemon_set::Spec::* member;
  const char* adjective;
  const char* added;
  const char* removed;
};

constexpr NodeList kRevoked{&api::configured_daemon_set::Spec::revoked_nodes, "revoked",
                            "Asked to revoke", "Lifted the revocation of"};
constexpr NodeList kHeld{&api::configured_daemon_set::Spec::held_nodes, "held", "Asked to hold",
                         "Lifted the hold on"};

// A mistyped name must not look like success. A Node that is gone may still have a user.
absl::Status CheckNodeIsKnown(const Cluster& cluster, const view::ConfiguredDaemonSet& set,
                              const std::string& node) {
  for (const kube::Key& key : UsersOf(set, node)) {
    ASSIGN_OR_RETURN(const Json user, cluster.client.Find(kube::kAmqpUsers, key));
    if (!user.is_null()) return absl::OkStatus();
  }
  return cluster.client.Get(kube::kNodes, {.name = node}).status();
}

absl::StatusOr<int> EditNodeList(const Cluster& cluster, const InterventionOptions& options,
                                 const kube::Key& key, const NodeList& list) {
  if (options.node.empty()) return absl::InvalidArgumentError("say which node, with --node");
  // The list is replaced whole, so it must be the one that we read.
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(const Json manifest, cluster.client.Get(kube::kConfiguredDaemonSets, key));
    const view::ConfiguredDaemonSet set(manifest);
    view::ConfiguredDaemonSet::Spec spec = set.spec;
    api::List<std::string>& nodes = spec.*list.member;
    if (options.undo) {
      if (std::erase(nodes, options.node) == 0) {
        return absl::NotFoundError(absl::StrCat("node ", options.node, " is not ", list.adjective));
      }
    } else if (std::ranges::count(nodes, options.node) == 0) {
      RETURN_IF_ERROR(CheckNodeIsKnown(cluster, set, options.node));
      nodes.push_back(options.node);
    }
    nodes.is_set = !nodes.empty();
    Json patch = api::PatchOfSpec(set.spec, spec);
    patch["metadata"]["resourceVersion"] = set.resource_version;
    absl::StatusOr<int> result =
        Make(cluster, options.common,
             {&kube::kConfiguredDaemonSets, key, patch,
              absl::StrCat(options.undo ? list.removed : list.added, " node ", options.node, ".",
                           kSameChangeInGit)});
    if (!absl::IsAborted(result.status()) || tries == 10) return result;
  }
}

absl::StatusOr<int> Revoke(const InterventionOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(const Target target, FindTarget(cluster, options.target));
  if (target.IsSet()) return EditNodeList(cluster, options, target.key(), kRevoked);
  if (!options.node.empty()) return NodeNeedsASet();
  const view::AmqpUser user(target.object);
  if (const auto set = user.Owner(kube::kConfiguredDaemonSets)) {
    return absl::FailedPreconditionError(
        absl::StrCat("its set would undo that; run: lockstep revoke set/", set->name, " --node ",
                     user.Mark(marks::kNode)));
  }
  view::AmqpUser::Spec spec = user.spec;
  spec.revoked = options.undo ? std::nullopt : std::optional(true);
  return Make(cluster, options.common,
              {target.resource, user.key, api::PatchOfSpec(user.spec, spec),
               absl::StrCat(options.undo ? kRevoked.removed : kRevoked.added, " ", user.key.name,
                            ".", kSameChangeInGit)});
}

absl::StatusOr<int> Hold(const InterventionOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  return EditNodeList(cluster, options, {cluster.ns, options.target}, kHeld);
}

absl::StatusOr<int> Approve(const InterventionOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(const Json manifest,
                   cluster.client.Get(kube::kConfiguredDaemonSets, {cluster.ns, options.target}));
  const view::ConfiguredDaemonSet set(manifest);
  const auto& approval = set.status.approval;
  if (!approval) return absl::FailedPreconditionError("nothing waits for approval");
  if (options.token != approval->token) {
    return absl::FailedPreconditionError(
        absl::StrCat(options.token.empty() ? "a token is needed. "
                                           : "that token does not stand for what waits now. ",
                     view::ReadHealth(set.conditions).message));
  }
  return Make(
      cluster, options.common,
      {&kube::kConfiguredDaemonSets,
       set.key,
       {{"metadata", {{"annotations", {{marks::kApprove, options.token}}}}}},
       absl::StrCat("Approved going on with ", Count(approval->count.value_or(0), "node"), ".")});
}

}  // namespace

Verb RotateVerb(Flags& program) {
  const auto options = std::make_shared<InterventionOptions>();
  Flags& flags =
      program.Command("rotate", "Issue a new credential, and retire the old one when it is free");
  flags.Add("target", options->target, "An AMQPUser or a set: NAME, user/NAME or set/NAME")
      .Required()
      .Add("--node", options->node, "Of a set, only the users of this node");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep rotate nova-api                     one AMQPUser
  lockstep rotate nova-compute                 every node, as the rollout reaches it
  lockstep rotate nova-compute --node cmp-17   one node)");
  return {flags, [options] { return Rotate(*options); }};
}

Verb RevokeVerb(Flags& program) {
  const auto options = std::make_shared<InterventionOptions>();
  Flags& flags = program.Command("revoke", "Delete broker users at once, in use or not");
  flags.Add("target", options->target, "An AMQPUser or a set: NAME, user/NAME or set/NAME")
      .Required()
      .Add("--node", options->node, "Of a set, the node whose user and pod go")
      .Add("--undo", options->undo, "Lift the revocation; a new credential is issued");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep revoke nova-api
  lockstep revoke nova-compute --node cmp-17
  lockstep revoke nova-compute --node cmp-17 --undo)");
  return {flags, [options] { return Revoke(*options); }};
}

Verb HoldVerb(Flags& program) {
  const auto options = std::make_shared<InterventionOptions>();
  Flags& flags = program.Command("hold", "Keep a node as it is: no change, and no removal");
  flags.Add("set", options->target, "The ConfiguredDaemonSet")
      .Required()
      .Add("--node", options->node, "The node")
      .Required()
      .Add("--undo", options->undo, "Lift the hold; the node then catches up in its turn");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep hold nova-compute --node cmp-17
  lockstep hold nova-compute --node cmp-17 --undo)");
  return {flags, [options] { return Hold(*options); }};
}

Verb ApproveVerb(Flags& program) {
  const auto options = std::make_shared<InterventionOptions>();
  Flags& flags =
      program.Command("approve", "Let a set go past its removal limit or a failed drain");
  flags.Add("set", options->target, "The ConfiguredDaemonSet")
      .Required()
      .Add("token", options->token, "From its status. It stands for exactly the nodes that wait");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep status nova-compute              shows what waits, and the token
  lockstep approve nova-compute x7k2m9qd4f)");
  return {flags, [options] { return Approve(*options); }};
}

}  // namespace lockstep::cli
