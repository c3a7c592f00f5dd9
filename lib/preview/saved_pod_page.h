// The content of one Secret of saved pods. No I/O, and not thread-safe.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/preview/saved_pod.h"

namespace lockstep::preview {

// The Secret has a key for each node, and one for each template that those nodes use. A page has a
// fixed size, so saving one node's pod costs the same in any fleet.
class SavedPodPage {
 public:
  static constexpr size_t kMostNodes = 128;
  // A Secret holds 1 MiB.
  static constexpr size_t kMostBytes = size_t{900} << 10;

  // Pages are numbered from zero.
  static std::string SecretName(const std::string& set, int number);

  // Leaves out whatever is not a whole saved pod, such as a key that admission has added.
  static SavedPodPage FromData(const StringMap& data);
  // Decoded.
  StringMap Data() const;
  // The value of the annotation lockstep.dev/saved-holds.
  std::string Holds() const;

  std::vector<std::string> Nodes() const;
  std::optional<SavedPod> Get(const std::string& node) const;
  // False if there is no room. REQUIRES: the page does not have `node`.
  bool Add(const std::string& node, const SavedPod& pod);
  void Erase(const std::string& node);

 private:
  struct Entry {
    std::string encoded;
    std::string template_key;
  };
  struct Template {
    std::string text;
    int users = 0;
  };

  std::map<std::string, Entry> entries_;
  std::map<std::string, Template> templates_;
  size_t bytes_ = 0;
};

}  // namespace lockstep::preview
