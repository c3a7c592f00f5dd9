// The last step of a reconcile: a set's status and metrics, from the nodes service's plan.
#pragma once

#include "lib/api/types.h"
#include "lib/kube/resource.h"
#include "lib/view/conditions.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::gateway::daemonset {

using SetStatus = api::configured_daemon_set::Status;

SetStatus StatusOf(const nodes::v1::PlanFleetResponse& plan);
view::Health HealthOf(const nodes::v1::Verdict& verdict);

void ExportProgress(const kube::Key& set, const SetStatus& status);
void ForgetProgress(const kube::Key& set);

}  // namespace lockstep::gateway::daemonset
