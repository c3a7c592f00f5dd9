#include "services/naming/mentions.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/references.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"

namespace lockstep::naming {
namespace {

// More would not fit a message.
constexpr int kMostMentions = 10;

// What the surroundings of a string say that it is.
struct Meaning {
  // Such as "tlsSecretName".
  std::string words;
  // Empty if they name none.
  std::string ns;

  bool IsNameOf(std::string_view kind) const {
    const std::string plain =
        absl::StrReplaceAll(absl::AsciiStrToLower(words), {{"-", ""}, {"_", ""}});
    const bool other_part = plain.ends_with("key") || plain.ends_with("namespace");
    return !other_part && absl::StrContains(plain, absl::AsciiStrToLower(kind));
  }
};

// `outer` is the meaning of `parent`, of which `key` is a member.
Meaning MeaningOf(const std::string& key, const Json& parent, const Meaning& outer) {
  Meaning meaning{key, StringAt(parent, "namespace")};
  if (meaning.ns.empty()) meaning.ns = StringAt(parent, "secretNamespace");
  if (key == "name") {
    const std::string& kind = StringAt(parent, "kind");
    if (kind.empty()) meaning.words = outer.words;
    if (kind == "Secret" || kind == "ConfigMap") meaning.words = kind;
  }
  if (key == "value") meaning.words = StringAt(parent, "name");
  if (key == "resourceNames")
    meaning.words = absl::StrJoin(AsStrings(At(parent, "resources")), " ");
  return meaning;
}

class Finder {
 public:
  Finder(const std::vector<Json>& objects, v1::PrepareResponse& response) : response_(response) {
    for (int i = 0; i < response.manifests_size(); ++i) {
      if (!response.manifests(i).versioned() || !IsConfig(objects[i])) continue;
      const Json& metadata = At(objects[i], "metadata");
      versioned_.emplace(StringAt(metadata, "name"), Versioned{i, StringAt(objects[i], "kind"),
                                                               StringAt(metadata, "namespace")});
    }
  }

  absl::Status Search(int position, Json object) {
    if (versioned_.empty()) return absl::OkStatus();
    // What NameVersions follows is no concern here.
    std::map<manifest::Reference, std::string> blanks;
    for (const manifest::Reference& followed : manifest::References(object)) blanks[followed];
    manifest::RewriteReferences(object, blanks);
    position_ = position;
    label_ = absl::StrCat(StringAt(object, "kind"), "/", StringAt(object, "metadata", "name"));
    ns_ = StringAt(object, "metadata", "namespace");
    return Walk(object, {});
  }

 private:
  struct Versioned {
    int position;
    std::string kind;
    std::string ns;
  };

  absl::Status Walk(const Json& value, const Meaning& meaning) {
    if (value.is_string()) return Check(AsString(value), meaning);
    if (!value.is_structured()) return absl::OkStatus();
    for (const auto& [key, member] : value.items()) {
      if (key == "labels" || key == "matchLabels") continue;
      const size_t length = path_.size();
      if (value.is_array()) {
        absl::StrAppend(&path_, "[", key, "]");
      } else {
        absl::StrAppend(&path_, length == 0 ? "" : ".", key);
      }
      RETURN_IF_ERROR(Walk(member, value.is_array() ? meaning : MeaningOf(key, value, meaning)));
      path_.resize(length);
    }
    return absl::OkStatus();
  }

  // `text` may be "NAME", "NAMESPACE/NAME", or a flag with either as its value.
  absl::Status Check(std::string_view text, Meaning meaning) {
    if (const size_t equals = text.find('='); text.starts_with('-') && equals != text.npos) {
      meaning.words = text.substr(0, equals);
      text.remove_prefix(equals + 1);
    }
    if (const size_t slash = text.find('/'); slash != text.npos && slash > 0) {
      // Kubernetes expands $(VARIABLE), which is usually the pod's own namespace.
      if (!text.starts_with("$(")) meaning.ns = text.substr(0, slash);
      text.remove_prefix(slash + 1);
    }
    const std::string& ns = meaning.ns.empty() ? ns_ : meaning.ns;
    for (auto [each, end] = versioned_.equal_range(text); each != end; ++each) {
      const Versioned& target = each->second;
      v1::PreparedManifest& prepared = *response_.mutable_manifests(target.position);
      const bool within_reach = ns.empty() || ns == target.ns;
      if (!within_reach || !meaning.IsNameOf(target.kind) || target.position == position_) continue;
      v1::PreparedManifest& mentioning = *response_.mutable_manifests(position_);
      if (std::ranges::count(mentioning.needs(), target.position) == 0) {
        mentioning.add_needs(target.position);
      }
      if (prepared.mentions_size() == kMostMentions) continue;
      prepared.add_mentions(absl::StrCat(Abbreviate(path_, 200), " of ", Abbreviate(label_, 300)));
      RETURN_IF_ERROR(rpc::Hold(prepared.mentions().rbegin()->size()));
    }
    return absl::OkStatus();
  }

  v1::PrepareResponse& response_;
  // By the name in the manifest.
  std::multimap<std::string, Versioned, std::less<>> versioned_;
  // The object that is being searched, and the place in it.
  int position_ = 0;
  std::string label_;
  std::string ns_;
  std::string path_;
};

}  // namespace

absl::Status AddMentions(std::vector<Json> objects, v1::PrepareResponse& response) {
  Finder finder(objects, response);
  for (int i = 0; i < response.manifests_size(); ++i)
    RETURN_IF_ERROR(finder.Search(i, std::move(objects[i])));
  return absl::OkStatus();
}

}  // namespace lockstep::naming
