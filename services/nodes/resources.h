// What a pod takes of a node and of a ResourceQuota, counted as Kubernetes does.
#pragma once

#include <map>
#include <string>

#include "lib/base/json.h"

namespace lockstep::nodes {

// From a resource's name, such as "cpu", to an amount in its base unit.
using Resources = std::map<std::string, double>;

// Leaves out whatever is not a quantity.
Resources ParseResources(const Json& quantities);
// Zero for a resource that is not listed.
double AmountOf(const Resources& resources, const std::string& name);
// Sums of quantities are not exact, so this allows for rounding.
bool Exceeds(double amount, double limit);
std::string FormatAmount(double amount);

// What the scheduler has to find room for.
Resources RequestsOf(const Json& pod);

// Under the names that a quota uses, such as "pods" and "limits.memory".
Resources QuotaUsageOf(const Json& pod);
// Whether the pod is within the quota's scopes.
bool QuotaCovers(const Json& quota, const Json& pod);

}  // namespace lockstep::nodes
