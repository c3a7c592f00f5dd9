// Updating an object in spite of fields that the manifest does not have.
//
// A server-side apply removes only the fields that its own manager once applied. So what
// client-side `kubectl apply` wrote stays for ever, and a default or another manager's leftover can
// make a valid manifest invalid: `rollingUpdate` does, when the strategy becomes Recreate. The cure
// for both is to become the manager of those fields, and then to apply.
//
// The API server cannot try those two steps in one dry run. So their result is worked out here, and
// tried as a merge patch.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

// Whether the API server refused a dry run because of certain fields. An admission policy's denial
// names none, and looking for a way round it would dodge the policy.
bool BlamesFields(const v1::Trial& trial);

class Takeover {
 public:
  // `wanted` is as it would be applied. `live` must outlive this.
  Takeover(const Json& wanted, const Json& live, const v1::Policy& policy);

  // Whether the object has a manager whose fields become ours: client-side apply, or one of
  // Policy.take_over_from.
  bool inherits() const { return from_kubectl_ || asked_for_; }
  // Whether it is one of the latter, which is taken over even if nothing differs.
  bool was_asked_for() const { return asked_for_; }
  // Whether that manager wrote fields which are not wanted.
  bool has_leftovers() const { return inherits() && removes_fields_; }

  // The live object once those fields are ours.
  const Json& inherited() const { return inherited_; }

  // What the dry runs of the patches that Search() asked for have shown.
  struct Finding {
    // The merge patch to try next, if the search is not over.
    std::optional<Json> next_patch;
    // Otherwise the last answer, which has the object if an update is possible.
    const v1::Trial* answer = nullptr;
    // With an object: the merge patch that makes us the manager of all that must go. Null if we
    // are.
    Json handover;
  };

  // Looks for the fewest fields to give up. It drops one at a time from around the field that the
  // server blames, and keeps a drop only if the server then has fewer complaints.
  Finding Search(const google::protobuf::RepeatedPtrField<v1::Trial>& trials) const;

  // The handover for when nothing has to be dropped.
  Json Handover() const { return Handover({}); }

 private:
  // A field or list item of the live object, in each notation.
  struct Place {
    Place Member(const std::string& key) const;
    Place Item(size_t index, std::string selector) const;

    // As in the API server's errors: "spec.ports[0].name".
    std::string path;
    Json::json_pointer pointer;
    // The way to it in a field set.
    Json::json_pointer in_field_set;
  };
  class Merger;

  Json PatchWithout(const std::vector<size_t>& dropped) const;
  Json Handover(const std::vector<Place>& dropped) const;
  std::vector<size_t> SuspectsFor(std::string_view blamed) const;

  const Json& live_;
  const std::string manager_;
  const std::string api_version_;
  Json inherited_;
  bool asked_for_ = false;
  bool from_kubectl_ = false;
  // What an apply would make of `inherited_`, before defaults.
  Json merged_;
  bool removes_fields_ = false;
  // What `merged_` has beyond the manifest, in the order of the document.
  std::vector<Place> extras_;
  // What it lacks only because a map is taken to be replaced as a whole.
  std::vector<Place> overwritten_;
};

}  // namespace lockstep::naming
