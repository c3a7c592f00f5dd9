// The last step of a reconcile: a set's status and metrics, from the nodes service's plan.
#pragma once

#include "lib/base/json.h"
#include "lib/kube/resource.h"
#include "lib/view/conditions.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::gateway::daemonset {

Json StatusFields(const nodes::v1::PlanFleetResponse& plan);
view::Health HealthOf(const nodes::v1::Verdict& verdict);

void ExportProgress(const kube::Key& set, const Json& status_fields);
void ForgetProgress(const kube::Key& set);

}  // namespace lockstep::gateway::daemonset
