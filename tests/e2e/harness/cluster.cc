#include "tests/e2e/harness/cluster.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/base/text.h"
#include "lib/manifest/yaml.h"
#include "tests/e2e/harness/sandbox.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

constexpr const char* kMergePatch = "application/merge-patch+json";

struct Resource {
  std::string prefix;
  std::string plural;
  bool namespaced = false;
};

Json Checked(const http::Response& response) {
  Json body = ParseJson(response.body).value_or(Json{{"message", response.body}});
  if (response.status >= 300) {
    throw Failure(
        absl::StrCat("the API server answers ", response.status, ": ", StringAt(body, "message")));
  }
  return body;
}

// Of two kinds with one name, the core group's wins.
std::map<std::string, Resource, std::less<>> Discover() {
  std::vector<std::string> prefixes = {"/api/v1"};
  const Json groups = Checked(Cluster::Request("GET", "/apis"));
  for (const Json& group : At(groups, "groups")) {
    prefixes.push_back("/apis/" + StringAt(group, "preferredVersion", "groupVersion"));
  }
  std::map<std::string, Resource, std::less<>> kinds;
  for (const std::string& prefix : prefixes) {
    const Json list = ParseJson(Cluster::Request("GET", prefix).body).value_or(nullptr);
    for (const Json& each : At(list, "resources")) {
      if (absl::StrContains(StringAt(each, "name"), '/')) continue;
      kinds.emplace(StringAt(each, "kind"),
                    Resource{prefix, StringAt(each, "name"), BoolAt(each, "namespaced") == true});
    }
  }
  return kinds;
}

Resource Find(std::string_view kind) {
  static absl::Mutex mu;
  static std::map<std::string, Resource, std::less<>> kinds;
  const absl::MutexLock lock(mu);
  // A CRD that was applied a moment ago takes a while to appear.
  Eventually(
      absl::StrCat("the API server knows the kind ", kind),
      [&] { return kinds.contains(kind) || (kinds = Discover()).contains(kind); }, Patience() / 4);
  return kinds.find(kind)->second;
}

Cluster HomeOf(const Json& object, const Cluster& fallback) {
  const std::string& own = StringAt(object, "metadata", "namespace");
  return own.empty() ? fallback : Cluster(own);
}

http::Response SendApply(const Cluster& cluster, const Json& object, std::string_view manager) {
  return Cluster::Request(
      "PATCH",
      absl::StrCat(HomeOf(object, cluster).Path(StringAt(object, "kind"), NameOf(object)),
                   "?force=true&fieldValidation=Strict&fieldManager=", UrlEncode(manager)),
      DumpJson(object), "application/apply-patch+yaml");
}

}  // namespace

http::Response Cluster::Request(std::string_view method, std::string_view path, std::string body,
                                std::string_view content_type) {
  static http::Client client;
  static const Json config = Json::parse(ReadText(StringAt(Sandbox::Get().State(), "kubeconfig")));
  static const Json& cluster = At(config["clusters"][0], "cluster");
  static const http::Route route{
      .tls = {.ca_pem = ReadText(StringAt(cluster, "certificate-authority"))}};
  absl::StatusOr<http::Response> response = client.Send(
      route,
      {.method = std::string(method),
       .url = absl::StrCat(StringAt(cluster, "server"), path),
       .headers = {{"Authorization", "Bearer " + StringAt(config["users"][0], "user", "token")},
                   {"Content-Type", std::string(content_type)},
                   {"User-Agent", "e2e"}},
       .body = std::move(body),
       .timeout = absl::Minutes(1)});
  if (!response.ok()) throw Failure("calling the API server: " + response.status().ToString());
  return *std::move(response);
}

std::string Cluster::Path(std::string_view kind, std::string_view name) const {
  const Resource resource = Find(kind);
  std::string path = resource.prefix;
  if (resource.namespaced && !ns().empty()) absl::StrAppend(&path, "/namespaces/", ns());
  return absl::StrCat(path, "/", resource.plural, name.empty() ? "" : "/", UrlEncode(name));
}

std::vector<Json> Cluster::Parse(std::string_view text) const {
  absl::StatusOr<std::vector<manifest::Document>> documents =
      manifest::ParseDocuments(absl::StrReplaceAll(text, {{"$NS", ns()}}), "the test's text");
  if (!documents.ok()) throw Failure(documents.status().ToString());
  if (documents->empty()) throw Failure("the test's text is empty");
  std::vector<Json> values;
  for (manifest::Document& document : *documents) values.push_back(std::move(document.value));
  return values;
}

Json Cluster::Apply(std::string_view text) const {
  Json last;
  for (const Json& object : Parse(text)) last = ApplyObject(object);
  return last;
}

Json Cluster::ApplyObject(const Json& object, std::string_view manager) const {
  return Checked(SendApply(*this, object, manager));
}

std::string Cluster::Refusal(std::string_view text) const {
  const http::Response response = SendApply(*this, Parse(text).front(), "e2e");
  if (response.status < 300) throw Failure(absl::StrCat("the API server accepted ", text));
  return StringAt(Json::parse(response.body), "message");
}

Json Cluster::Create(const Json& object) const {
  const std::string path = HomeOf(object, *this).Path(StringAt(object, "kind"));
  return Checked(Request("POST", path + "?fieldValidation=Strict", DumpJson(object)));
}

Json Cluster::Get(std::string_view kind, std::string_view name) const {
  if (name.empty()) throw Failure(absl::StrCat("asked for a ", kind, " with an empty name"));
  const http::Response response = Request("GET", Path(kind, name));
  return response.status == 404 ? Json() : Checked(response);
}

bool Cluster::Exists(std::string_view kind, std::string_view name) const {
  return !Get(kind, name).is_null();
}

std::vector<Json> Cluster::List(std::string_view kind, std::string_view label_selector) const {
  Json list = Checked(Request("GET", Path(kind) + "?labelSelector=" + UrlEncode(label_selector)));
  return std::move(list["items"].get_ref<Json::array_t&>());
}

std::vector<std::string> Cluster::Names(std::string_view kind,
                                        std::string_view label_selector) const {
  std::vector<std::string> names;
  for (const Json& object : List(kind, label_selector)) names.push_back(NameOf(object));
  std::ranges::sort(names);
  return names;
}

std::vector<Json> Cluster::ReadyPods(std::string_view label_selector) const {
  std::vector<Json> pods = List("Pod", label_selector);
  std::erase_if(pods, std::not_fn(IsReady));
  return pods;
}

StringMap Cluster::SecretData(std::string_view name) const {
  const Json secret = Get("Secret", name);
  if (secret.is_null()) throw Failure(absl::StrCat("there is no Secret ", name));
  StringMap data;
  for (const auto& [key, value] : AsStringMap(At(secret, "data"))) {
    absl::Base64Unescape(value, &data[key]);
  }
  return data;
}

Json Cluster::Patch(std::string_view kind, std::string_view name, std::string_view patch) const {
  return PatchObject(kind, name, Parse(patch).front());
}

Json Cluster::PatchObject(std::string_view kind, std::string_view name, const Json& patch,
                          std::string_view subresource) const {
  const std::string path = absl::StrCat(Path(kind, name), subresource.empty() ? "" : "/",
                                        subresource, "?fieldValidation=Strict");
  return Checked(Request("PATCH", path, DumpJson(patch), kMergePatch));
}

void Cluster::Label(std::string_view kind, std::string_view name, const std::string& key,
                    const Json& value) const {
  PatchObject(kind, name, {{"metadata", {{"labels", {{key, value}}}}}});
}

void Cluster::Annotate(std::string_view kind, std::string_view name, const std::string& key,
                       const Json& value) const {
  PatchObject(kind, name, {{"metadata", {{"annotations", {{key, value}}}}}});
}

void Cluster::Delete(std::string_view kind, std::string_view name, const Json& options) const {
  if (name.empty()) throw Failure(absl::StrCat("asked to delete a ", kind, " with an empty name"));
  // As kubectl does. The API's own default would orphan a Job's pods.
  const Json body = options.is_null() ? Json{{"propagationPolicy", "Background"}} : options;
  const http::Response response = Request("DELETE", Path(kind, name), DumpJson(body));
  if (response.status != 404) Checked(response);
}

std::string KubeconfigOf(const Cluster& home, std::string_view service_account) {
  const Json issued = Checked(
      Cluster::Request("POST", home.Path("ServiceAccount", service_account) + "/token", "{}"));
  Json config = Json::parse(ReadText(StringAt(Sandbox::Get().State(), "kubeconfig")));
  config["users"][0]["user"]["token"] = StringAt(issued, "status", "token");
  config["contexts"][0]["context"]["namespace"] = home.ns();
  return WriteFile(NewFolder() / "kubeconfig", DumpJson(config));
}

void DeclareDeployer(const Cluster& home, std::string_view cluster_role) {
  home.Apply(absl::StrReplaceAll(R"(
{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ROLE}
subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}])",
                                 {{"$ROLE", cluster_role}}));
  const std::vector<Json> review = home.Parse(R"(
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec:
  user: "system:serviceaccount:$NS:deployer"
  resourceAttributes: {namespace: $NS, verb: create, resource: configmaps})");
  Eventually("the account has its rights",
             [&] { return BoolAt(home.Create(review.front()), "status", "allowed") == true; });
}

const std::string& NameOf(const Json& object) { return StringAt(object, "metadata", "name"); }
const std::string& UidOf(const Json& object) { return StringAt(object, "metadata", "uid"); }

const Json& ConditionOf(const Json& object, std::string_view type) {
  static const Json none;
  for (const Json& condition : At(object, "status", "conditions")) {
    if (StringAt(condition, "type") == type) return condition;
  }
  return none;
}

bool IsReady(const Json& object) {
  return StringAt(ConditionOf(object, "Ready"), "status") == "True" &&
         At(object, "metadata", "deletionTimestamp").is_null();
}

}  // namespace lockstep::e2e
