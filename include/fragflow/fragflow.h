#pragma once

// The whole public API.

#include "fragflow/autodiff.h"
#include "fragflow/backend.h"
#include "fragflow/conv.h"
#include "fragflow/error.h"
#include "fragflow/matmul.h"
#include "fragflow/pool.h"
#include "fragflow/testing.h"
