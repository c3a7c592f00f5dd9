// Every change to the objects of one kind, in the order in which the API server made them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "lib/base/json.h"

namespace lockstep::e2e {

// A resource version. The sandbox has one etcd, so those of different kinds can be compared.
using Revision = int64_t;
Revision CurrentRevision();

struct Sighting {
  Json object;
  bool gone = false;
  // When it happened. They differ only for what a broken watch missed and a list found.
  Revision earliest = 0;
  Revision latest = 0;
};

// Records from construction on, beginning with what exists, and outlasts an API server's restart.
// It shares no code with the caches that it is used to check.
class History {
 public:
  // Covers the namespaces whose names start with `prefix`.
  History(const std::string& kind, std::string prefix);

  // Lets Finish() return sooner.
  void RequestStop() { watcher_.request_stop(); }
  // Catches up with the server, and stops recording.
  std::vector<Sighting> Finish();

 private:
  void List();
  // Returns false if the server has forgotten where we were.
  bool Watch();
  void Note(Sighting sighting);

  const std::string path_;
  const std::string prefix_;
  Revision seen_ = 0;
  // By UID.
  std::map<std::string, Json> live_;
  std::vector<Sighting> sightings_;
  std::jthread watcher_;
};

}  // namespace lockstep::e2e
