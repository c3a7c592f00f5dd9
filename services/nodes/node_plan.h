// One node's Step while it is being worked out, with the facts that it follows from.
#pragma once

#include <string_view>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/instance.pb.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// It points into its arguments.
struct NodePlan {
  NodePlan(const Policy& policy, const v1::SetState& set, const v1::Instance& node);
  NodePlan(const NodePlan&) = delete;

  bool PodRuns() const { return node.has_pod() && !pod.terminating() && !pod.finished(); }

  void Do(v1::Action action) { step.add_actions(action); }
  // The inventory may be behind the spec, so an action that depends on the Node confirms it first.
  void Disrupt(v1::Action action);

  void WaitFor(std::string_view what) { report.set_waiting_for(what); }
  // Also raises the user's trouble, if it has any.
  void WaitForUser(std::string_view what);
  // If `time` is still to come, also asks to plan again then.
  bool HasCome(absl::Time time);

  // A node has one problem, so the last one raised stands.
  void Raise(v1::Problem::Severity severity, std::string_view reason, std::string_view message);
  void Raise(const common::v1::Error& error);

  const Policy& policy;
  const v1::SetState& set;
  const absl::Time now;
  const v1::Instance& node;
  const v1::Fit& fit = node.fit();
  const v1::PodState& pod = node.pod();
  const v1::SavedPod& saved = node.saved_pod();
  const v1::UserState& user = node.user();
  const v1::Successor& successor = node.successor();

  v1::Step step;
  v1::Report& report = *step.mutable_report();
};

}  // namespace lockstep::nodes
