// lockstep rotate, revoke and approve. Each makes one small edit, and the gateway does the rest.

#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/verb.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/preview/children.h"
#include "lib/view/conditions.h"

namespace lockstep::cli {
namespace {

struct Options {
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

absl::StatusOr<int> Edit(const Cluster& cluster, const Options& options, const Target& target,
                         const Json& patch, const std::string& message) {
  RETURN_IF_ERROR(
      cluster.client.Patch(*target.resource, target.key(), patch, {.field_manager = "lockstep-cli"})
          .status());
  if (options.common.json()) {
    PrintJson({{"kind", target.resource->kind},
               {"namespace", target.key().ns},
               {"name", target.key().name},
               {"message", message}});
  } else {
    std::cout << message << '\n';
  }
  return 0;
}

Json Annotation(const char* name, const std::string& value) {
  return {{"metadata", {{"annotations", {{name, value}}}}}};
}

absl::Status NodeNeedsASet() {
  return absl::InvalidArgumentError("--node goes with a ConfiguredDaemonSet");
}

absl::StatusOr<int> Rotate(const Options& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  ASSIGN_OR_RETURN(Target target, FindTarget(cluster, options.target));
  if (target.IsSet() && !view::ConfiguredDaemonSet(target.object).spec.amqp_user) {
    return absl::FailedPreconditionError("the set has no amqpUser, so there is nothing to rotate");
  }
  if (!options.node.empty()) {
    if (!target.IsSet()) return NodeNeedsASet();
    const kube::Key child = preview::ChildKey(target.key(), options.node);
    ASSIGN_OR_RETURN(Json user, cluster.client.Find(kube::kAmqpUsers, child));
    if (user.is_null()) return absl::NotFoundError("the set has no user on node " + options.node);
    target = {&kube::kAmqpUsers, std::move(user)};
  }
  // A set has neither of these.
  const view::AmqpUser user(target.object);
  if (user.spec.password_secret_key_ref) {
    return absl::FailedPreconditionError("its password is supplied; change that in its Secret");
  }
  if (user.IsRevoked()) {
    return absl::FailedPreconditionError(
        "it is revoked; `lockstep revoke --undo` issues a new credential");
  }
  const std::string value = absl::StrCat(FormatTimestamp(absl::Now()), "-", RandomSuffix(4));
  return Edit(cluster, options, target, Annotation(marks::kRotate, value),
              absl::StrCat("Asked to rotate ", target.resource->kind, " ", target.key().name,
                           ". An old user stays until nothing holds it."));
}

absl::StatusOr<Json> RevokedNodesPatch(const Cluster& cluster, const Options& options,
                                       const Target& set) {
  if (options.node.empty()) return absl::InvalidArgumentError("say which node, with --node");
  std::vector<std::string> nodes = view::ConfiguredDaemonSet(set.object).spec.revoked_nodes;
  if (options.undo) {
    if (std::erase(nodes, options.node) == 0) {
      return absl::NotFoundError(absl::StrCat("node ", options.node, " is not revoked"));
    }
  } else if (std::ranges::count(nodes, options.node) == 0) {
    // A mistyped name must not look like a revocation. A Node that is gone may still have a user.
    ASSIGN_OR_RETURN(
        const Json user,
        cluster.client.Find(kube::kAmqpUsers, preview::ChildKey(set.key(), options.node)));
    if (user.is_null()) {
      RETURN_IF_ERROR(cluster.client.Get(kube::kNodes, {.name = options.node}).status());
    }
    nodes.push_back(options.node);
  }
  return Json{{"spec", {{"revokedNodes", nodes.empty() ? Json() : Json(nodes)}}}};
}

absl::StatusOr<int> Revoke(const Options& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  // The list of nodes is replaced whole, so it must be the one that we read.
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(const Target target, FindTarget(cluster, options.target));
    Json patch = {{"spec", {{"revoked", options.undo ? Json() : Json(true)}}}};
    const view::Marked marked(target.object);
    if (target.IsSet()) {
      ASSIGN_OR_RETURN(patch, RevokedNodesPatch(cluster, options, target));
      patch["metadata"]["resourceVersion"] = marked.resource_version;
    } else if (!options.node.empty()) {
      return NodeNeedsASet();
    } else if (const auto set = marked.Owner(kube::kConfiguredDaemonSets)) {
      return absl::FailedPreconditionError(
          absl::StrCat("its set would undo that; run: lockstep revoke set/", set->name, " --node ",
                       marked.Mark(marks::kNode)));
    }
    absl::StatusOr<int> result =
        Edit(cluster, options, target, patch,
             absl::StrCat(
                 options.undo ? "Lifted the revocation of " : "Asked to revoke ",
                 target.IsSet() ? "node " + options.node : target.key().name,
                 ". This edited the spec: make the same change in Git, or a sync may undo it."));
    if (!absl::IsAborted(result.status()) || tries == 10) return result;
  }
}

absl::StatusOr<int> Approve(const Options& options) {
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
  return Edit(
      cluster, options, {&kube::kConfiguredDaemonSets, manifest},
      Annotation(marks::kApprove, options.token),
      absl::StrCat("Approved going on with ", Count(approval->count.value_or(0), "node"), "."));
}

}  // namespace

Verb RotateVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
  Flags& flags =
      program.Command("rotate", "Issue a new credential, and retire the old one when it is free");
  flags.Add("target", options->target, "An AMQPUser or a set: NAME, user/NAME or set/NAME")
      .Required()
      .Add("--node", options->node, "Of a set, only this node");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep rotate nova-api                     one AMQPUser
  lockstep rotate nova-compute                 every node, as the rollout reaches it
  lockstep rotate nova-compute --node cmp-17   one node)");
  return {flags, [options] { return Rotate(*options); }};
}

Verb RevokeVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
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

Verb ApproveVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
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
