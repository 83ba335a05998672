#pragma once

// The whole public API.

#include "fragflow/autodiff.h"
#include "fragflow/backend.h"
#include "fragflow/complex.h"
#include "fragflow/conv.h"
#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/error.h"
#include "fragflow/fft.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/pool.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "fragflow/sparse.h"
#include "fragflow/testing.h"
