#include "services/nodes/rivals.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace lockstep::nodes {
namespace {

// `controller` is as in ForeignPod.
void Raise(NodePlan& plan, const std::string& controller, bool taken_over) {
  if (!taken_over) {
    plan.WaitFor("takeOver to select the pods of " + controller);
    return plan.Raise(
        v1::Problem::SEVERITY_STALLED, "TakeOverNeeded",
        absl::StrCat(controller,
                     " runs a pod here, and its selector matches this set's pods too, so the set "
                     "starts none. To replace its pods, select them with spec.takeOver; to run "
                     "both, give the set's template other labels"));
  }
  const std::pair<std::string, std::string> parts = absl::StrSplit(controller, '/');
  const auto& [kind, name] = parts;
  plan.WaitFor(controller + " to let go of its pod");
  plan.Raise(v1::Problem::SEVERITY_STALLED, "ControllerInTheWay",
             absl::StrCat(controller, " would bring its pod back. To let the set take over, run `",
                          "kubectl delete ", absl::AsciiStrToLower(kind), " ", name,
                          " --cascade=orphan` in this namespace, which leaves its pods running"));
}

}  // namespace

bool HasRival(const NodePlan& plan) {
  return !plan.node.foreign_pods().empty() || plan.fit.has_rival();
}

bool RaiseRival(NodePlan& plan) {
  for (const v1::ForeignPod& pod : plan.node.foreign_pods()) {
    if (pod.controller().empty() && pod.taken_over()) continue;
    Raise(plan, pod.controller(), pod.taken_over());
    return true;
  }
  if (plan.fit.has_rival()) Raise(plan, plan.fit.rival().name(), plan.fit.rival().taken_over());
  return plan.fit.has_rival();
}

}  // namespace lockstep::nodes
