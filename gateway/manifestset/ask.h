// What a ManifestSet asks of lib/apply and of the naming service. No I/O.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/view/resources.h"

namespace lockstep::gateway::manifestset {

// Whether it makes one node's nodeResources. That node's pod refers to the objects by their plain
// names, and the ConfiguredDaemonSet reports on them.
bool IsForANode(const view::ManifestSet& set);

// Whether its last run ended in an error that is worth retrying.
bool IsFailing(const view::ManifestSet& set);

// The user as whom the gateway reads and writes the set's objects.
std::string AccountOf(const view::ManifestSet& set);

apply::Options OptionsOf(const view::ManifestSet& set, std::stop_token stop);
std::vector<manifest::Document> ManifestsOf(const view::ManifestSet& set);

// Asks which fields another writer keeps changing back. `second` is the run that follows one which
// wrote something.
naming::v1::TallyContestsRequest TallyOf(const view::ManifestSet& set, const apply::Record& record,
                                         bool second);
// Adds what a run had to correct.
void AddApplied(const apply::Report& report, naming::v1::TallyContestsRequest& request);

}  // namespace lockstep::gateway::manifestset
