// Reading what a deletion would affect beside the object itself, for the naming service to judge.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/apply/apply.h"

namespace lockstep::apply {

// The kind and key of each object that a run applies.
using WantedObjects = std::set<std::pair<std::string, kube::Key>>;

// Not thread-safe. It lists each namespace once, so use one for a single deletion or series of
// them.
class Surroundings {
 public:
  // Both must outlive it.
  Surroundings(const Context& context, const WantedObjects& wanted)
      : context_(context), wanted_(wanted) {}

  // Kubernetes cannot be asked for an object's dependents. So this lists the kinds whose loss
  // matters, and follows their owner references upwards.
  v1::Dependents DependentsOf(const Json& live);

  absl::StatusOr<v1::Grants> GrantsAround(const Json& live) const;

  // An object with two owners goes when the second does.
  void NoteDeleted(const Json& live) { deleted_.insert(StringAt(live, "metadata", "uid")); }
  // An object that this run has had to leave must not go with a later one, such as its namespace.
  void NoteKept(const Result& object) { kept_.emplace(object.resource.kind, object.key); }

 private:
  // Objects with nothing but their kind and metadata.
  struct Listing {
    std::vector<Json> objects;
    absl::Status error;
  };

  const Listing& List(const std::vector<kube::Resource>& resources, const std::string& ns);
  // Whether the garbage collector deletes an object with these owner references once `uid` is gone.
  bool GoesWith(const std::string& uid, const Json& references, const std::string& ns, int depth);
  Json OwnersOfOwner(const Json& reference, const std::string& ns);
  absl::StatusOr<Json> ReadOwner(const Json& reference, const std::string& ns) const;
  void Add(const Json& object, v1::Dependents& dependents) const;

  const Context& context_;
  const WantedObjects& wanted_;
  // By the first kind, and the namespace.
  std::map<std::pair<std::string, std::string>, Listing> listings_;
  // The owner references of each owner that was read, by its UID.
  std::map<std::string, absl::StatusOr<Json>> owners_;
  // Why the answer that DependentsOf() is working on may be incomplete.
  absl::Status error_;
  std::set<std::string> deleted_;
  WantedObjects kept_;
};

}  // namespace lockstep::apply
