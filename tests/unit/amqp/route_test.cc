#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "lib/http/curl_handle.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {
namespace {

// Only parses: nothing is dialled.
bool IsRefused(const char* text) {
  sockaddr_in v4{.sin_family = AF_INET};
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  if (inet_pton(AF_INET, text, &v4.sin_addr) == 1) {
    return http::IsLinkLocal(reinterpret_cast<const sockaddr&>(v4));
  }
  EXPECT_EQ(inet_pton(AF_INET6, text, &v6.sin6_addr), 1) << text;
  return http::IsLinkLocal(reinterpret_cast<const sockaddr&>(v6));
}

TEST(Route, BrokersAreNeverAtLinkLocalAddresses) {
  EXPECT_TRUE(RouteFor({}).refuse_link_local);
  for (const char* address : {"169.254.0.1", "169.254.255.255", "fe80::1", "::ffff:169.254.0.1"}) {
    EXPECT_TRUE(IsRefused(address)) << address;
  }
  for (const char* address : {"127.0.0.1", "10.0.0.1", "169.253.0.1", "169.255.0.1", "::1"}) {
    EXPECT_FALSE(IsRefused(address)) << address;
  }
}

}  // namespace
}  // namespace lockstep::amqp
