#include "lib/kube/client.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"

namespace lockstep::kube {
namespace {

constexpr const char* kMetadataOnly =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

absl::Status AppendSegment(std::string& path, std::string_view segment) {
  if (segment.empty() || segment == "." || segment == ".." ||
      segment.find_first_of("/%") != std::string_view::npos) {
    return WithReason(
        absl::InvalidArgumentError(absl::StrCat("\"", segment, "\" is not a valid name")),
        kInvalid);
  }
  absl::StrAppend(&path, "/", UrlEncode(segment));
  return absl::OkStatus();
}

// A missing name must not turn a request for one object into one for its whole collection.
absl::StatusOr<std::string> ObjectPath(const Resource& resource, const Key& key) {
  if (key.name.empty() || (resource.namespaced && key.ns.empty())) {
    return WithReason(
        absl::InvalidArgumentError(absl::StrCat("the ", resource.kind, " has no ",
                                                key.name.empty() ? "name" : "namespace")),
        kInvalid);
  }
  return PathOf(resource, key);
}

bool IsSecret(const Resource& resource) { return resource.kind == kSecrets.kind; }

// The server reads an apply's JSON as YAML, which folds some raw characters as line breaks and
// refuses others. It also refuses escaped surrogates, so escaping all of Unicode would not do.
std::string EscapeForYaml(std::string_view json) {
  static const auto escapes = [] {
    std::vector<std::pair<std::string, std::string>> table = {{"\x7F", "\\u007f"},
                                                              {"\u2028", "\\u2028"},
                                                              {"\u2029", "\\u2029"},
                                                              {"\uFFFE", "\\ufffe"},
                                                              {"\uFFFF", "\\uffff"}};
    for (int point = 0x80; point < 0xA0; ++point) {
      table.emplace_back(std::string{'\xC2', static_cast<char>(point)},
                         absl::StrCat("\\u00", absl::Hex(point)));
    }
    return table;
  }();
  const bool plain = std::ranges::all_of(json, [](unsigned char c) { return c < 0x7F; });
  return plain ? std::string(json) : absl::StrReplaceAll(json, escapes);
}

}  // namespace

absl::StatusOr<std::string> PathOf(const Resource& resource, const Key& key) {
  std::string path = absl::StrContains(resource.api_version, '/') ? "/apis" : "/api";
  for (const std::string_view part : absl::StrSplit(resource.api_version, '/')) {
    RETURN_IF_ERROR(AppendSegment(path, part));
  }
  if (resource.namespaced && !key.ns.empty()) {
    path += "/namespaces";
    RETURN_IF_ERROR(AppendSegment(path, key.ns));
  }
  RETURN_IF_ERROR(AppendSegment(path, resource.plural));
  if (!key.name.empty()) RETURN_IF_ERROR(AppendSegment(path, key.name));
  return path;
}

Client::Client(Connection connection, ClientOptions options)
    : transport_(std::make_shared<Transport>(std::move(connection), std::move(options))) {}

Client Client::As(std::string username) const {
  Client other = *this;
  other.impersonate_ = std::move(username);
  return other;
}

Client Client::Without(std::span<const std::string_view> paths) const {
  Client other = *this;
  other.dropped_ = paths;
  return other;
}

absl::StatusOr<Json> Client::Send(Call call) const {
  call.impersonate = impersonate_;
  return transport_->Send(call, {.dropped = dropped_});
}

absl::StatusOr<Json> Client::Get(const Resource& resource, const Key& key) const {
  ASSIGN_OR_RETURN(std::string path, ObjectPath(resource, key));
  return Send({.path = std::move(path), .confidential = IsSecret(resource)});
}

absl::StatusOr<Json> Client::Find(const Resource& resource, const Key& key) const {
  absl::StatusOr<Json> object = Get(resource, key);
  if (absl::IsNotFound(object.status())) return Json();
  return object;
}

absl::StatusOr<std::vector<Json>> Client::List(const Resource& resource,
                                               const ListOptions& options) const {
  std::vector<Json> items;
  RETURN_IF_ERROR(
      ForEach(resource, options, [&](Json item) { items.push_back(std::move(item)); }).status());
  return items;
}

absl::StatusOr<std::string> Client::ForEach(const Resource& resource, const ListOptions& options,
                                            absl::FunctionRef<void(Json item)> visit) const {
  ASSIGN_OR_RETURN(const std::string path, PathOf(resource, {.ns = options.ns}));
  bool well_formed = true;
  const JsonFilter items{.subject = "items", .dropped = dropped_, .visit = [&](Json item) {
                           well_formed = well_formed && item.is_object();
                           if (!well_formed) return;
                           item["apiVersion"] = resource.api_version;
                           item["kind"] = resource.kind;
                           visit(std::move(item));
                         }};
  for (std::string token;;) {
    const Call call{.path = path,
                    .query = {{"limit", absl::StrCat(options.page_size)},
                              {"continue", token},
                              {"labelSelector", options.label_selector},
                              {"fieldSelector", options.field_selector}},
                    .accept = options.metadata_only ? kMetadataOnly : "application/json",
                    .impersonate = impersonate_,
                    .confidential = IsSecret(resource)};
    ASSIGN_OR_RETURN(const Json page, transport_->Send(call, items));
    // Any other 200, say from a proxy, must not pass for an empty list.
    std::string version = StringAt(page, "metadata", "resourceVersion");
    if (version.empty() || !page.contains("items") || !well_formed) {
      return absl::UnavailableError(absl::StrCat("the answer is not a list of ", resource.plural));
    }
    token = StringAt(page, "metadata", "continue");
    if (token.empty()) return version;
  }
}

absl::StatusOr<Json> Client::Create(const Resource& resource, const Json& manifest,
                                    const WriteOptions& options) const {
  absl::StatusOr<Json> created =
      Write({.method = "POST"}, resource, {.ns = Key::Of(manifest).ns}, manifest, options);
  if (!absl::IsNotFound(created.status())) return created;
  return WithReason(absl::FailedPreconditionError(created.status().message()), kNamespaceMissing);
}

absl::StatusOr<Json> Client::Update(const Resource& resource, const Json& manifest,
                                    const WriteOptions& options) const {
  return Write({.method = "PUT"}, resource, Key::Of(manifest), manifest, options);
}

absl::StatusOr<Json> Client::Apply(const Resource& resource, const Json& manifest,
                                   const WriteOptions& options) const {
  return Write({.method = "PATCH",
                .query = {{"force", options.force ? "true" : ""}},
                .content_type = "application/apply-patch+yaml"},
               resource, Key::Of(manifest), manifest, options);
}

absl::StatusOr<Json> Client::Patch(const Resource& resource, const Key& key, const Json& patch,
                                   const WriteOptions& options) const {
  return Write({.method = "PATCH",
                .content_type = patch.is_array() ? "application/json-patch+json"
                                                 : "application/merge-patch+json"},
               resource, key, patch, options);
}

absl::StatusOr<Json> Client::Write(Call call, const Resource& resource, const Key& key,
                                   const Json& body, const WriteOptions& options) const {
  ASSIGN_OR_RETURN(call.path,
                   call.method == "POST" ? PathOf(resource, key) : ObjectPath(resource, key));
  if (!options.subresource.empty()) RETURN_IF_ERROR(AppendSegment(call.path, options.subresource));
  call.query.insert(call.query.end(), {{"fieldManager", options.field_manager},
                                       {"fieldValidation", "Strict"},
                                       {"dryRun", options.dry_run ? "All" : ""}});
  call.body = DumpJson(body);
  if (call.content_type.ends_with("+yaml")) call.body = EscapeForYaml(call.body);
  call.confidential = IsSecret(resource);
  return Send(std::move(call));
}

absl::StatusOr<Json> Client::Delete(const Resource& resource, const Key& key,
                                    const DeleteOptions& options) const {
  if (options.uid.empty()) return absl::InvalidArgumentError("a deletion needs the object's UID");
  ASSIGN_OR_RETURN(std::string path, ObjectPath(resource, key));
  Json body = {{"preconditions", {{"uid", options.uid}}},
               {"propagationPolicy", options.propagation}};
  if (!options.resource_version.empty()) {
    body["preconditions"]["resourceVersion"] = options.resource_version;
  }
  if (options.grace_seconds) body["gracePeriodSeconds"] = *options.grace_seconds;
  if (options.dry_run) body["dryRun"] = Json::array({"All"});

  absl::StatusOr<Json> answer = Send({.method = "DELETE",
                                      .path = std::move(path),
                                      // The server reads the body, but audit logs show only this.
                                      .query = {{"dryRun", options.dry_run ? "All" : ""}},
                                      .body = DumpJson(body),
                                      .confidential = IsSecret(resource)});
  if (absl::IsNotFound(answer.status())) return Json();
  if (absl::IsAborted(answer.status())) {
    ASSIGN_OR_RETURN(const Json live, Find(resource, key));
    if (StringAt(live, "metadata", "uid") != options.uid) return Json();
  }
  if (answer.ok() && !manifest::IsDeleting(*answer)) return Json();
  return answer;
}

}  // namespace lockstep::kube
