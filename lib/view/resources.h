// The typed view of Lockstep's own four kinds. Each is parsed once, when it is read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lib/api/types.h"
#include "lib/manifest/selector.h"
#include "lib/view/conditions.h"
#include "lib/view/objects.h"

namespace lockstep::view {

// What all four have. There may be thousands, so of the metadata it keeps only what is read.
struct Custom : Marked, api::CommonStatus {
  explicit Custom(const Json& manifest);

  bool HasFinalizer() const { return has_finalizer; }
  // It is being deleted, and its children are to be left alone.
  bool IsOrphaning() const;
  // It is being deleted, and need not wait for its clean-up.
  bool IsAbandoned() const;
  // Its status describes the spec that it has now.
  bool IsObserved() const { return observed_generation == generation; }

  std::string kind;
  int64_t generation;
  std::vector<std::string> finalizers;
  // When its deletion was asked for.
  std::optional<absl::Time> deleted;
  // Its Ready condition is true.
  bool ready;
};

template <typename SpecType, typename StatusType>
struct Typed : Custom {
  using Spec = SpecType;
  using Status = StatusType;

  explicit Typed(const Json& manifest)
      : Custom(manifest),
        spec(api::Parse<Spec>(At(manifest, "spec"))),
        status(api::Parse<Status>(At(manifest, "status"))) {}

  Spec spec;
  Status status;
};

// The index terms of each include RefersTo() for every object that its spec names.

struct AmqpServer : Typed<api::amqp_server::Spec, api::amqp_server::Status> {
  using Typed::Typed;
  std::vector<std::string> IndexTerms() const override;
};

struct AmqpUser : Typed<api::amqp_user::Spec, api::amqp_user::Status> {
  using Typed::Typed;
  std::vector<std::string> IndexTerms() const override;

  // The AMQPServer that it belongs on.
  kube::Key Server() const;
  // The same, or one that it is moving away from. An empty `name` stands for Server().
  kube::Key ServerNamed(std::string_view name) const;
  // That of the credential in its status.
  kube::Key PublishedOn() const { return ServerNamed(status.moving_from); }
  // Server(), and then each other on which its status shows a broker user.
  std::vector<kube::Key> Servers() const;
  bool IsRevoked() const { return spec.revoked.value_or(false); }
  bool IsRetained() const { return spec.deletion_policy == api::amqp_user::kRetain; }
  // This broker user's entry in status.retiring, which is empty if there is none.
  const api::amqp_user::Retiring& RetiringEntry(const kube::Key& server,
                                                std::string_view username) const;
};

struct ConfiguredDaemonSet
    : Typed<api::configured_daemon_set::Spec, api::configured_daemon_set::Status> {
  explicit ConfiguredDaemonSet(const Json& manifest);
  std::vector<std::string> IndexTerms() const override;

  // The spec exactly as it was written, to hash and to send to the nodes service.
  Json spec_json;
  // The labels that its pods get.
  StringMap pod_labels;
  // Unset without takeOver, or if its selector is not valid.
  std::optional<manifest::Selector> take_over;
};

// These find the ConfiguredDaemonSets of a namespace: all, those that have takeOver, and those that
// name a Secret or ConfigMap by a template.
std::string SetsIn(std::string_view ns);
std::string SetsTakingOverIn(std::string_view ns);
std::string SetsWithTemplatedNamesIn(std::string_view ns);

struct ManifestSet : Typed<api::manifest_set::Spec, api::manifest_set::Status> {
  using Typed::Typed;
  std::vector<std::string> IndexTerms() const override;
};

// As an Event names it.
Json ReferenceTo(const Custom& object);
// An entry for a child's ownerReferences.
Json ControllerReference(const Custom& owner);

// False for a change of status alone, which is usually our own.
bool NeedsReconcile(const Custom* before, const Custom* after);

}  // namespace lockstep::view
