#include "lib/apply/plan.h"

#include "absl/strings/str_cat.h"
#include "lib/apply/admitted.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"
#include "lib/manifest/digest.h"
#include "lib/manifest/state.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::apply {
namespace {

absl::Status FindResource(const Context& context, const std::vector<manifest::Document>& manifests,
                          Step& step) {
  kube::Resource& resource = step.result.resource;
  const auto served = context.discovery.Find(resource.api_version, resource.kind);
  if (served.ok()) resource = *served;
  if (ReasonOf(served.status()) != kube::kUnknownResource) return served.status();
  for (size_t i = 0; i < manifests.size(); ++i) {
    for (const kube::Resource& defined : DefinedBy(manifests[i].value)) {
      if (defined.api_version != resource.api_version || defined.kind != resource.kind) continue;
      resource = defined;
      step.definition = i;
      return absl::OkStatus();
    }
  }
  return served.status();
}

absl::Status Place(const Options& options, Json& object, Result& result) {
  Json& metadata = object["metadata"];
  if (!At(metadata, "namespace").is_null() && !At(metadata, "namespace").is_string()) {
    return absl::InvalidArgumentError("metadata.namespace must be text; quote it");
  }
  if (!result.resource.namespaced) {
    metadata.erase("namespace");
    result.key.ns.clear();
  } else if (result.key.ns.empty()) {
    metadata["namespace"] = result.key.ns = options.default_namespace;
  }
  if (!options.confined || result.key.ns == options.default_namespace) return absl::OkStatus();
  return WithReason(
      absl::InvalidArgumentError(absl::StrCat("only objects in the namespace ",
                                              options.default_namespace, " are allowed")),
      "OutsideNamespace");
}

// An object under the plain name may have the content already, if another tool applied it.
// Returns null if there is none that this run may use.
absl::StatusOr<Json> FindPlain(const Context& context, Step& step) {
  ASSIGN_OR_RETURN(Json plain, context.client.Find(step.result.resource, step.result.key));
  const v1::Policy& policy = context.options.policy;
  const bool ours =
      !policy.only_owned() || OwnerOf(plain) == policy.owner() || step.prepared.adopt();
  step.plain_name_is_foreign = !ours && !plain.is_null();
  const bool usable =
      ours && BoolAt(plain, "immutable").value_or(false) && !manifest::IsDeleting(plain);
  return usable ? std::move(plain) : Json();
}

// Adds the live versions of one Secret or ConfigMap to `bundle`.
absl::Status OfferVersions(const Context& context, const Record* record,
                           const absl::StatusOr<Json>& plain, LiveVersions& live_versions,
                           Step& step, v1::Bundle& bundle) {
  RETURN_IF_ERROR(plain.status());
  ASSIGN_OR_RETURN(auto versions, live_versions.VersionsOf(step.result.resource, step.result.key));
  if (!plain->is_null()) versions.insert(versions.begin(), &*plain);

  ASSIGN_OR_RETURN(const Json wanted, ParseJson(step.request.wanted()));
  const std::string digest = manifest::ContentDigest(wanted);
  const auto is_equal = [&](const Json* version) {
    return manifest::ContentDigest(*version) == digest;
  };
  const bool named_by_chance =
      record == nullptr && step.result.resource.kind == kube::kSecrets.kind;
  const Json* edited = nullptr;
  if (named_by_chance && !versions.empty() && std::ranges::none_of(versions, is_equal)) {
    ASSIGN_OR_RETURN(edited, FindAdmitted(context, wanted, versions));
  }

  for (const Json* version : versions) {
    v1::LiveVersion& live = *bundle.add_live();
    live.set_kind(step.result.resource.kind);
    live.set_name(StringAt(*version, "metadata", "name"));
    live.set_version_of(step.result.key.name);
    live.set_digest(version == edited ? digest : manifest::ContentDigest(*version));
    // Another set's versions follow that set's input.
    const std::string& owner = OwnerOf(*version);
    if (record == nullptr || owner.empty() || owner == context.options.policy.owner()) {
      step.live_versions.push_back(live.name());
    }
  }
  if (!versions.empty()) step.request.set_predecessor(DumpJson(*versions.back()));
  return absl::OkStatus();
}

absl::Status NameVersions(const Context& context, const Record* record, LiveVersions& live_versions,
                          std::vector<Step>& steps) {
  const auto is_versioned_config = [](const Step& step) {
    return step.result.ok() && step.IsVersionedConfig();
  };
  std::vector<absl::StatusOr<Json>> plain(steps.size());
  ParallelFor(steps.size(), kWidth, [&](size_t i) {
    if (is_versioned_config(steps[i])) plain[i] = FindPlain(context, steps[i]);
  });

  // By namespace.
  std::map<std::string, std::pair<v1::Bundle, std::vector<Step*>>> groups;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    if (!step.result.ok() || (!step.prepared.versioned() && step.prepared.needs().empty())) {
      continue;
    }
    auto& [bundle, members] = groups[step.result.key.ns];
    if (is_versioned_config(step)) {
      const absl::Status offered =
          OfferVersions(context, record, plain[i], live_versions, step, bundle);
      if (ReasonOf(offered) == kUnstableContent) {
        step.result.Block(offered);
      } else if (!offered.ok()) {
        step.result.Fail(offered);
      }
      if (!offered.ok()) continue;
    }
    bundle.add_manifests(step.request.wanted());
    members.push_back(&step);
  }
  if (groups.empty()) return absl::OkStatus();

  // The CLI's names must not depend on --set, or adding that flag would run every Job again.
  const v1::Policy& policy = context.options.policy;
  v1::NameVersionsRequest request;
  // Without a record, a key that is never kept serves: a live version is reused by its content.
  request.set_key(record == nullptr ? RandomBytes(32) : std::string(record->key().Reveal()));
  request.set_unkeyed_config_maps(!policy.only_owned());
  for (auto& [ns, group] : groups) {
    if (policy.only_owned()) group.first.set_scope(policy.owner());
    *request.add_bundles() = std::move(group.first);
  }
  ASSIGN_OR_RETURN(
      const v1::NameVersionsResponse response,
      rpc::AnsweringAll(request.bundles_size(), &v1::NameVersionsResponse::bundles_size,
                        context.naming.Call(request)));
  auto bundle = response.bundles().begin();
  for (const auto& [ns, group] : groups) {
    RETURN_IF_ERROR(rpc::FromProto(bundle->error()));
    RETURN_IF_ERROR(rpc::CheckAnswers(bundle->manifests_size(), group.second.size()));
    auto named = (bundle++)->manifests().begin();
    for (Step* step : group.second) {
      step->request.set_wanted(named->manifest());
      step->result.key.name = named->name();
      step->result.version_of = (named++)->version_of();
    }
  }
  return absl::OkStatus();
}

}  // namespace

Record::Id Step::Id() const {
  const bool family = !result.version_of.empty();
  return {result.resource, {result.key.ns, family ? result.version_of : result.key.name}, family};
}

absl::StatusOr<std::vector<Step>> Prepare(const Context& context,
                                          std::vector<manifest::Document> manifests) {
  const Options& options = context.options;
  std::vector<Step> steps(manifests.size());
  v1::PrepareRequest request;
  request.set_fixed_names(options.fixed_names);
  request.mutable_credentials()->insert(options.credentials.begin(), options.credentials.end());
  for (size_t i = 0; i < steps.size(); ++i) {
    Json& object = manifests[i].value;
    Result& result = steps[i].result;
    result.resource = {StringAt(object, "apiVersion"), StringAt(object, "kind"), ""};
    result.key = kube::Key::Of(object);
    result.origin = manifests[i].origin;
    absl::Status placed = FindResource(context, manifests, steps[i]);
    // If the server cannot be reached at all, saying so once is enough.
    if (absl::IsUnauthenticated(placed) ||
        (absl::IsUnavailable(placed) && !kube::ApiErrorOf(placed))) {
      return placed;
    }
    if (placed.ok()) placed = Place(options, object, result);
    if (!placed.ok()) {
      // Without a plural, no request is made about it or its backup.
      result.resource.plural.clear();
      result.Fail(std::move(placed));
    }
    steps[i].references = manifest::References(object);
    request.add_manifests(DumpJson(object));
  }

  ASSIGN_OR_RETURN(v1::PrepareResponse response,
                   rpc::AnsweringAll(request.manifests_size(), &v1::PrepareResponse::manifests_size,
                                     context.naming.Call(request)));
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    step.prepared = std::move(*response.mutable_manifests(static_cast<int>(i)));
    if (step.result.ok() && step.prepared.has_error()) {
      step.result.Fail(rpc::FromProto(step.prepared.error()));
    }
    step.request.set_wanted(std::move(*step.prepared.mutable_manifest()));
    *step.request.mutable_policy() = options.policy;
    step.request.set_list_additions(options.list_additions);
  }
  return steps;
}

absl::StatusOr<std::vector<Step>> Plan(const Context& context,
                                       std::vector<manifest::Document> manifests,
                                       const Record* record, LiveVersions& live_versions) {
  ASSIGN_OR_RETURN(std::vector<Step> steps, Prepare(context, std::move(manifests)));
  RETURN_IF_ERROR(NameVersions(context, record, live_versions, steps));
  return steps;
}

}  // namespace lockstep::apply
