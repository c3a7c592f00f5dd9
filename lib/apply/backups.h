// The old object of each replacement that is under way. It is stored before the deletion, so that a
// later run can finish the replacement or put the old object back.
//
// A backup is one or more Secrets in the object's namespace, or in the run's for an object that has
// none. That of a RoleBinding or ClusterRoleBinding is a copy of the binding under another name.
// Its subjects, perhaps the run's own account among them, then keep their rights throughout.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "lib/apply/apply.h"

namespace lockstep::apply {

// Thread-safe, as long as no two threads work on one object.
class Backups {
 public:
  explicit Backups(const Context& context) : context_(context) {}

  // Finds what earlier runs left of these objects, with at most one list for each namespace. Where
  // that fails, there seem to be none, and Store() fails.
  void Load(const std::vector<const Result*>& objects);

  // Why this object may have a backup that was not found. An account that may not list backups has
  // made none, so that is no error.
  absl::Status LoadError(const Result& object) const;

  // The manifest that brings the old object back. Empty if there is no whole backup.
  std::string Find(const Result& object) const;
  // Also true for the parts of one that was not written or erased to the end.
  bool HasAny(const Result& object) const { return !PartsOf(object).empty(); }

  // Replaces any earlier backup. In a dry run it only finds out whether it could.
  absl::Status Store(const Result& object, const std::string& manifest);
  absl::Status Erase(const Result& object);

 private:
  // Where the backups of an object are.
  struct Location {
    std::string Id() const { return resource.kind + "/" + ns; }

    kube::Resource resource;
    std::string ns;
    const kube::Client* client;
  };

  Location LocationOf(const Result& object) const;
  // Null if the caller does not watch that location.
  const WatchedBackups* WatchOn(const Result& object) const;
  std::vector<Json> PartsOf(const Result& object) const;

  const Context& context_;
  mutable absl::Mutex mu_;
  // How the list of each location went.
  std::map<std::string, absl::Status> listed_ ABSL_GUARDED_BY(mu_);
  // By the location, and then the object that they are of.
  std::map<std::pair<std::string, std::string>, std::vector<Json>> parts_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::apply
