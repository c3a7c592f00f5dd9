#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"
#include "services/naming/naming.h"
#include "services/naming/template.h"

namespace lockstep::naming {
namespace {

// Leaves room below the limit on a gRPC message.
constexpr size_t kMaxResponseBytes = size_t{48} << 20;

absl::StatusOr<std::vector<jinja::Template>> ParseAll(const v1::RenderRequest& request) {
  if (!v1::TemplateSyntax_IsValid(request.template_syntax())) {
    return absl::InvalidArgumentError("template_syntax is not one that this server knows");
  }
  jinja::Environment environment(
      TemplateSettings(request.template_syntax(), "set templateSyntax: Jinja2"),
      {request.partials().begin(), request.partials().end()});
  std::vector<jinja::Template> templates;
  TemplateErrors errors;
  for (const v1::Template& source : request.templates()) {
    absl::StatusOr<jinja::Template> parsed = environment.Parse(source.name(), source.text());
    errors.Add(parsed.status());
    if (errors.full()) break;
    if (parsed.ok()) templates.push_back(*std::move(parsed));
  }
  RETURN_IF_ERROR(errors.ToStatus("InvalidTemplate"));
  return templates;
}

std::vector<const Json*> VariablesIn(const Json& context, v1::TemplateSyntax syntax) {
  if (syntax != v1::TEMPLATE_SYNTAX_JINJA2) return {&context};
  return {&context, &At(context, "values")};
}

// Stops early once the outputs take more than `room`.
absl::StatusOr<v1::Rendering> RenderOne(const std::vector<jinja::Template>& templates,
                                        v1::TemplateSyntax syntax, std::string_view context_text,
                                        size_t room) {
  ASSIGN_OR_RETURN(const Json context, ParseJson(context_text));
  if (!context.is_object()) return absl::InvalidArgumentError("the context is not a JSON object");
  const std::vector<const Json*> variables = VariablesIn(context, syntax);

  v1::Rendering rendering;
  TemplateErrors errors;
  int64_t budget = kRenderBudget;
  size_t bytes = 0;
  for (const jinja::Template& each : templates) {
    absl::StatusOr<std::string> output = each.Render(variables, budget);
    errors.Add(output.status());
    if (output.ok()) bytes += (*rendering.add_outputs() = *std::move(output)).size();
    if (bytes > room || budget < 0 || errors.full()) break;
  }
  RETURN_IF_ERROR(errors.ToStatus("RenderFailed"));
  return rendering;
}

// Renders the first context again, with the keys of each map the other way round.
void WarnOfKeyOrder(const std::vector<jinja::Template>& templates, const v1::RenderRequest& request,
                    v1::RenderResponse& response) {
  const Json context = ParseJson(request.contexts(0)).value_or(Json());
  const std::vector<const Json*> variables = VariablesIn(context, request.template_syntax());
  int64_t budget = kRenderBudget;
  for (int i = 0; i < response.renderings(0).outputs_size(); ++i) {
    const std::string& sorted = response.renderings(0).outputs(i);
    const absl::StatusOr<std::string> reversed =
        templates[i].Render(variables, budget, jinja::KeyOrder::kReversed);
    if (reversed.ok() && *reversed == sorted) continue;
    const auto same_until = std::ranges::mismatch(sorted, reversed.value_or("")).in1;
    response.mutable_usages(i)->set_order_warning(absl::StrCat(
        request.templates(i).name(), ": from line ",
        1 + std::count(sorted.begin(), same_until, '\n'),
        " on, its output depends on the order of a map's keys. Kubernetes keeps no order, so they "
        "come sorted, where Ansible has them as written. If that will do, say so with `dictsort` "
        "or `sort`; otherwise make the value a list"));
  }
}

}  // namespace

absl::StatusOr<v1::RenderResponse> Render(const v1::RenderRequest& request, absl::Time deadline) {
  RETURN_IF_ERROR(CheckBatchSize(
      std::max({request.templates_size(), request.contexts_size(), request.partials_size()})));
  ASSIGN_OR_RETURN(const std::vector<jinja::Template> templates, ParseAll(request));
  v1::RenderResponse response;
  for (const jinja::Template& each : templates) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("parsing took too long");
    const std::set<std::string> variables = each.Variables();
    v1::TemplateUsage& usage = *response.add_usages();
    usage.mutable_variables()->Assign(variables.begin(), variables.end());
    RETURN_IF_ERROR(rpc::Hold(usage.SpaceUsedLong()));
  }

  size_t room = kMaxResponseBytes;
  for (const std::string& context : request.contexts()) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("rendering took too long");
    absl::StatusOr<v1::Rendering> result =
        RenderOne(templates, request.template_syntax(), context, room);
    v1::Rendering& rendering = *response.add_renderings();
    if (result.ok()) {
      rendering = *std::move(result);
    } else {
      *rendering.mutable_error() = rpc::ToProto(WithReason(result.status(), "RenderFailed"));
    }
    const size_t bytes = rendering.ByteSizeLong();
    if (bytes > room) {
      return WithReason(absl::ResourceExhaustedError("the outputs pass 48 MiB together"),
                        "OutputTooLarge");
    }
    room -= bytes;
    RETURN_IF_ERROR(rpc::Hold(bytes));
  }
  if (request.template_syntax() == v1::TEMPLATE_SYNTAX_JINJA2 && !request.contexts().empty()) {
    WarnOfKeyOrder(templates, request, response);
  }
  return response;
}

}  // namespace lockstep::naming
