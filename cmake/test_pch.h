// Precompiled for every test. Third-party headers only.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cmake/product_pch.h"
