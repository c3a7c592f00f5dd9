#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lib/kube/resource.h"
#include "lib/kube/transport.h"

namespace lockstep::kube {

struct ListOptions {
  // Empty: all namespaces.
  std::string ns;
  std::string label_selector;
  std::string field_selector;
  int page_size = 500;
  // Items have only their kind and metadata.
  bool metadata_only = false;
};

struct WriteOptions {
  bool dry_run = false;
  // For Apply(): take fields from other managers.
  bool force = false;
  std::string field_manager = "lockstep";
  // Such as "status".
  std::string subresource;
};

struct DeleteOptions {
  // Required: an object that took the name since is left alone.
  std::string uid;
  // If set, an object that changed since gives ABORTED.
  std::string resource_version;
  // Background, Foreground or Orphan.
  std::string propagation = "Background";
  std::optional<int> grace_seconds;
  bool dry_run = false;
};

// The Kubernetes API over untyped JSON. Thread-safe; copies share their connections and limits.
//
// Errors are those of error.h. NOT_FOUND always means that the server named the object as absent.
// After UNAVAILABLE or DEADLINE_EXCEEDED, a write may or may not have landed. Writes use strict
// field validation, so a misspelt field is INVALID_ARGUMENT.
class Client {
 public:
  explicit Client(Connection connection, ClientOptions options = {});

  // A client whose requests are made as `username`.
  Client As(std::string username) const;
  const std::string& impersonated() const { return impersonate_; }

  // A client whose answers lack these members, each two levels down. `paths` must outlive it.
  Client Without(std::span<const std::string_view> paths) const;
  std::span<const std::string_view> dropped() const { return dropped_; }

  absl::StatusOr<Json> Get(const Resource& resource, const Key& key) const;
  // Like Get(), but an absent object is null and no error.
  absl::StatusOr<Json> Find(const Resource& resource, const Key& key) const;

  // Lists are consistent reads, and their items have apiVersion and kind.
  absl::StatusOr<std::vector<Json>> List(const Resource& resource,
                                         const ListOptions& options) const;
  // Holds only an item at a time, and returns the list's resource version. After an error, discard
  // the items that were visited.
  absl::StatusOr<std::string> ForEach(const Resource& resource, const ListOptions& options,
                                      absl::FunctionRef<void(Json item)> visit) const;

  absl::StatusOr<Json> Create(const Resource& resource, const Json& manifest,
                              const WriteOptions& options = {}) const;
  absl::StatusOr<Json> Update(const Resource& resource, const Json& manifest,
                              const WriteOptions& options = {}) const;
  // Server-side apply.
  absl::StatusOr<Json> Apply(const Resource& resource, const Json& manifest,
                             const WriteOptions& options = {}) const;
  // An object is a merge patch, and an array a JSON patch.
  absl::StatusOr<Json> Patch(const Resource& resource, const Key& key, const Json& patch,
                             const WriteOptions& options = {}) const;

  // Returns the object if it lingers, for finalizers or a grace period, and otherwise null. It is
  // no error if the object with that UID is already gone.
  absl::StatusOr<Json> Delete(const Resource& resource, const Key& key,
                              const DeleteOptions& options) const;

  // For anything else, such as discovery.
  absl::StatusOr<Json> Send(Call call) const;

  Transport& transport() const { return *transport_; }

 private:
  absl::StatusOr<Json> Write(Call call, const Resource& resource, const Key& key, const Json& body,
                             const WriteOptions& options) const;

  std::shared_ptr<Transport> transport_;
  std::string impersonate_;
  std::span<const std::string_view> dropped_;
};

// The encoded path of an object, or of a collection if the key has no name.
absl::StatusOr<std::string> PathOf(const Resource& resource, const Key& key);

}  // namespace lockstep::kube
