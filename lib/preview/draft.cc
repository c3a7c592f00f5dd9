#include "lib/preview/draft.h"

#include "lib/base/marks.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {

void DropUnfinished(Drafts& drafts) {
  std::erase_if(drafts, [](const Draft& draft) {
    return !draft.successor->error.ok() || !draft.successor->missing_source.ok();
  });
}

Templates::Templates(const view::ConfiguredDaemonSet& set) {
  if (set.spec.template_syntax == api::configured_daemon_set::kJinja2) {
    request_.set_template_syntax(naming::v1::TEMPLATE_SYNTAX_JINJA2);
  }
  request_.mutable_partials()->insert(set.spec.partials.begin(), set.spec.partials.end());
}

void Templates::Add(std::string name, const std::string& text) {
  naming::v1::Template& added = *request_.add_templates();
  added.set_name(std::move(name));
  added.set_text(text);
}

void Templates::Render(const Deciders& deciders, Drafts& drafts,
                       absl::FunctionRef<std::string(const Draft&)> context,
                       absl::FunctionRef<absl::Status(Draft&, const naming::v1::Rendering&)> use) {
  if (drafts.empty()) return;
  absl::StatusOr<naming::v1::RenderResponse> response = naming::v1::RenderResponse();
  if (request_.templates().empty()) {
    for (size_t i = 0; i < drafts.size(); ++i) response->add_renderings();
  } else {
    request_.clear_contexts();
    for (const Draft& draft : drafts) request_.add_contexts(context(draft));
    response =
        rpc::AnsweringAll(request_.contexts_size(), &naming::v1::RenderResponse::renderings_size,
                          deciders.render(request_));
  }
  const auto hand_over = [&](Draft& draft, const naming::v1::Rendering& rendering) {
    absl::Status status = rpc::FromProto(rendering.error());
    if (status.ok())
      status = rpc::CheckAnswers(rendering.outputs_size(), request_.templates_size());
    return status.ok() ? use(draft, rendering) : status;
  };
  if (response.ok()) {
    for (const naming::v1::TemplateUsage& usage : response->usages()) {
      if (usage.order_warning().empty()) continue;
      drafts.front().successor->warnings.push_back(usage.order_warning());
    }
  }
  for (int i = 0; Draft& draft : drafts) {
    draft.successor->error =
        response.ok() ? hand_over(draft, response->renderings(i++)) : response.status();
  }
  DropUnfinished(drafts);
}

StringMap OwnHolds(const Draft& draft) {
  StringMap holds;
  for (const auto& [alias, spec] : draft.successor->users) {
    const User& user = draft.children->users.at(alias);
    holds[user.object->key.name] = user.credential.Get("username");
  }
  return holds;
}

void MarkAsHolding(Json& manifest, const StringMap& holds) {
  if (!holds.empty()) manifest["metadata"]["annotations"][marks::kHolds] = DumpJson(holds);
}

}  // namespace lockstep::preview
