// Puts what a node has, and what it should have, into the terms of the nodes service.
#pragma once

#include "lib/preview/ask.h"

namespace lockstep::preview {

nodes::v1::Instance DescribeNode(const Assessment& node, const Inputs& inputs,
                                 const NodePlanCache& plans);

}  // namespace lockstep::preview
