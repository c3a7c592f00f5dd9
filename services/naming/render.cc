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

// Stops early once the outputs take more than `room`.
absl::StatusOr<v1::Rendering> RenderOne(const std::vector<Template>& templates,
                                        std::string_view context_text, size_t room) {
  ASSIGN_OR_RETURN(const Json context, ParseJson(context_text));
  if (!context.is_object()) return absl::InvalidArgumentError("the context is not a JSON object");
  v1::Rendering rendering;
  int64_t budget = kRenderBudget;
  size_t bytes = 0;
  for (const Template& each : templates) {
    ASSIGN_OR_RETURN(*rendering.add_outputs(), each.Render(context, budget));
    bytes += rendering.outputs().rbegin()->size();
    if (bytes > room) break;
  }
  return rendering;
}

}  // namespace

absl::StatusOr<v1::RenderResponse> Render(const v1::RenderRequest& request, absl::Time deadline) {
  RETURN_IF_ERROR(CheckBatchSize(std::max(request.templates_size(), request.contexts_size())));
  v1::RenderResponse response;
  std::vector<Template> templates;
  for (const v1::Template& source : request.templates()) {
    absl::StatusOr<Template> parsed = Template::Parse(source.name(), source.text());
    if (!parsed.ok()) return WithReason(parsed.status(), "InvalidTemplate");
    const std::set<std::string> variables = parsed->Variables();
    response.add_usages()->mutable_variables()->Assign(variables.begin(), variables.end());
    templates.push_back(*std::move(parsed));
  }

  size_t room = kMaxResponseBytes;
  for (const std::string& context : request.contexts()) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("rendering took too long");
    absl::StatusOr<v1::Rendering> result = RenderOne(templates, context, room);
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
  return response;
}

}  // namespace lockstep::naming
