// The sandbox's API server, as its administrator. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "lib/http/client.h"

namespace lockstep::e2e {

// A view with one default namespace. `kind` is as in a manifest: "Pod", "Node", "AMQPUser".
class Cluster {
 public:
  // With an empty name, lists cover all namespaces.
  explicit Cluster(std::string name_space) : namespace_(std::move(name_space)) {}

  const std::string& ns() const { return namespace_; }

  // `text` is JSON, or YAML with one or more documents; "$NS" in it stands for the namespace.
  std::vector<Json> Parse(std::string_view text) const;

  // Server-side apply, forced and strict, as the field manager "e2e". Returns the last object.
  Json Apply(std::string_view text) const;
  Json ApplyObject(const Json& object, std::string_view manager = "e2e") const;
  // The server's reason for refusing `text`. Throws if it is accepted.
  std::string Refusal(std::string_view text) const;
  Json Create(const Json& object) const;

  // Null if there is none.
  Json Get(std::string_view kind, std::string_view name) const;
  bool Exists(std::string_view kind, std::string_view name) const;
  std::vector<Json> List(std::string_view kind, std::string_view label_selector = "") const;
  // Sorted.
  std::vector<std::string> Names(std::string_view kind, std::string_view label_selector = "") const;
  std::vector<Json> ReadyPods(std::string_view label_selector = "") const;
  // Decoded. Throws if there is no such Secret.
  StringMap SecretData(std::string_view name) const;

  // A merge patch in YAML or JSON: Patch("Node", "a", "spec: {unschedulable: true}").
  Json Patch(std::string_view kind, std::string_view name, std::string_view patch) const;
  Json PatchObject(std::string_view kind, std::string_view name, const Json& patch,
                   std::string_view subresource = "") const;
  // A null value removes the key.
  void Label(std::string_view kind, std::string_view name, const std::string& key,
             const Json& value) const;
  void Annotate(std::string_view kind, std::string_view name, const std::string& key,
                const Json& value) const;

  // Does not wait. An absent object is not an error. `options` is a DeleteOptions.
  void Delete(std::string_view kind, std::string_view name, const Json& options = {}) const;

  // Anything else. Any HTTP status is returned.
  static http::Response Request(std::string_view method, std::string_view path,
                                std::string body = "",
                                std::string_view content_type = "application/json");
  // An empty `name` gives the collection.
  std::string Path(std::string_view kind, std::string_view name = "") const;

 private:
  std::string namespace_;
};

// The path of a kubeconfig for an existing service account, with that account's namespace.
std::string KubeconfigOf(const Cluster& home, std::string_view service_account);

// Adds the account "deployer" with `cluster_role` in the namespace, and waits until it has the
// rights. The role must allow creating ConfigMaps.
void DeclareDeployer(const Cluster& home, std::string_view cluster_role = "cluster-admin");

const std::string& NameOf(const Json& object);
const std::string& UidOf(const Json& object);
// Null if there is none.
const Json& ConditionOf(const Json& object, std::string_view type);
// Whether the condition Ready is true, and the object is not being deleted.
bool IsReady(const Json& object);

}  // namespace lockstep::e2e
