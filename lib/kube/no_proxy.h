#pragma once

#include <string_view>

namespace lockstep::kube {

// Whether kubectl would reach `url` without a proxy, given the value of NO_PROXY: a comma-separated
// list of domains, addresses and CIDR blocks, or "*". Loopback never goes through a proxy.
bool BypassesProxy(std::string_view url, std::string_view no_proxy);

}  // namespace lockstep::kube
