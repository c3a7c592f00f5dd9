// Version 1 recorded neither the AMQPServer of a credential, nor the shared users of a pod. These
// work both out from what it did store. The gateway then records the answers. No I/O.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/view/resources.h"

namespace lockstep::preview {

// The server whose hosts the credential lists, or else the user's own.
kube::Key ServerOfUnmarkedCredential(const view::Config& credential, const view::AmqpUser& user,
                                     std::vector<std::shared_ptr<const view::AmqpServer>> servers);

// Which of an AMQPUser's `secrets` the pod has: the one that the text of its configs shows. If a
// template has encoded that, the last one that was issued before the pod was made.
std::optional<std::string> UsernameInUnmarkedPod(
    const view::Pod& pod, std::string_view configs,
    std::vector<std::shared_ptr<const view::Config>> secrets);

}  // namespace lockstep::preview
