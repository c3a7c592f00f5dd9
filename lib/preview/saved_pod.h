// What it takes to bring one node's pod back as it was. No I/O.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/kube/resource.h"
#include "lib/manifest/references.h"

namespace lockstep::preview {

// The manifest is split into a template, which most nodes share, and the few things that differ.
struct SavedPod {
  // From the name by which the pod template refers to each config, to the node's version of it.
  using Versions = std::map<manifest::Reference, std::string>;

  // `pod` is a manifest as it is sent, or as it is read back.
  static SavedPod Of(Json pod, Versions versions, Versions names = {});
  // Without Parentage().
  Json Manifest(const kube::Key& set, const std::string& node) const;

  // The stored form, which has `template_key` in place of the template. It may not change.
  std::string Encode(std::string_view template_key) const;
  // Empty for anything else. `pod_template` is left holding the key.
  static std::optional<SavedPod> Decode(std::string_view text);

  bool operator==(const SavedPod&) const = default;

  // As JSON.
  std::string pod_template;
  Versions versions;
  // The same for the references whose names are templates.
  Versions names;
  // As in the pod's annotation lockstep.dev/holds.
  StringMap holds;
  // It was copied from a running pod, so it includes what admission added.
  bool copied = false;
  // Children::PublishedSecrets() when it was rendered.
  std::string credential;

  // See nodes::v1::SavedPod.
  std::string hash;
  std::string revision;
  StringMap traits;
  std::string selector_digest;
  std::optional<absl::Time> update_time;
};

}  // namespace lockstep::preview
