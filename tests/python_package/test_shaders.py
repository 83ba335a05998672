import numpy as np
import pytest

import fragflow

X = np.arange(6.0).reshape(2, 3)
SUMS = """#version 300 es
void main() {
  float total = $start.y;
  for (int i = 0; i < $count; ++i) total += $adds ? $gain[0] * get_x(output_index(), i) : 0.0;
  set_output(total);
}"""
PARAMETERS = {"uniforms": {"start": (1, 0.5), "count": np.int64(3), "gain": [2.0]}, "constants": {"adds": True}}


@pytest.mark.parametrize("checked", [False, True])
def test_a_shader_takes_parameters_and_loops(checked):
    result = fragflow.Backend(checked=checked).run_shader(SUMS, {"x": X}, [2], **PARAMETERS)
    assert result.tolist() == (0.5 + 2 * X.sum(1)).tolist()


def test_a_shader_in_a_file_is_named_in_errors(gpu, tmp_path):
    path = tmp_path / "café.glsl"
    path.write_bytes(b"void main() {\r\n  store(ivec4(x_texel(block_origin().x, 0)));\r\n}")
    assert gpu.run_shader(path, {"x": X}, X.shape, dtype=np.int32).tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(fragflow.InvalidArgumentError, match="café.glsl:2"):
        gpu.run_shader(str(path), {"w": X}, X.shape, dtype=np.int32)


def test_a_faulty_shader_or_argument_is_an_error(gpu):
    with pytest.raises(ValueError, match="declared 2 iterations: it needs 3"):
        gpu.run_shader(SUMS, {"x": X}, [2], iterations=2, **PARAMETERS)
    with pytest.raises(ValueError, match=r"no set_output is reached .* the first at \[1\]"):
        gpu.run_shader("void main() { if (output_index() == 0) set_output(1.0); }", {}, [2])
    with pytest.raises(ValueError, match=r"\$n: the value 1099511627776 does not fit int32"):
        gpu.run_shader("void main() { set_output(float($n)); }", {}, [], uniforms={"n": 2**40})
    with pytest.raises(ValueError, match="is no GLSL name"):
        gpu.run_shader("void main() { set_output(1.0); }", {"x; float y": X}, [])
