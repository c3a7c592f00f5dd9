#pragma once

#include <compare>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "lib/base/secret.h"
#include "lib/kube/client.h"

namespace lockstep::apply {

// What a set remembers between runs, in a Secret of its own. An object is recorded before it is
// created, and forgotten only once it has gone or been released. Not thread-safe.
class Record {
 public:
  // An object stays the same member when its manifest moves to another API version.
  struct Id {
    Id(const kube::Resource& resource, kube::Key key, bool family);
    auto operator<=>(const Id&) const = default;

    std::string group;
    std::string kind;
    kube::Key key;
    // It stands for all the versions of `key`.
    bool family;
  };

  struct Member {
    std::string api_version;
    int stage = 0;
    // See DecideResponse.memo.
    std::string memo;
  };

  using Members = std::map<Id, Member>;

  // An absent Secret gives an empty record with a new key. One that does not have `owner` as its
  // owner annotation is FAILED_PRECONDITION. `client` must outlive the record.
  static absl::StatusOr<Record> Load(const kube::Client& client, kube::Key secret,
                                     std::string owner);

  // Writes only if something changed. ABORTED if another run wrote first.
  absl::Status Save();
  absl::Status Erase();

  // For the names of the set's versions.
  const Secret& key() const { return key_; }

  Members members;
  // Whatever else the set's owner must remember.
  Json notes;

 private:
  Record(const kube::Client& client, kube::Key secret, std::string owner)
      : client_(&client), secret_(std::move(secret)), owner_(std::move(owner)) {}

  const kube::Client* client_;
  kube::Key secret_;
  std::string owner_;
  Secret key_;
  // The Secret as last read or written. Null if there is none.
  Json stored_;
};

}  // namespace lockstep::apply
