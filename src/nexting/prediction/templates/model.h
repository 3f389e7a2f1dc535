/* A nexting predictor, which goes on learning. Link with {{ name }}.o and -lm.
 *
 * Built for {{ target.name }}.
 *
 * Rows must be evenly spaced: call {{ name }}_step once for each row, with no row left out.
{% if rate %}
 * The rate is {{ "%.9g" | format(rate) }} rows a second, which is a row every {{ "%.9g" | format(1 / rate) }} s.
{% else %}
 * The rate is not known: keep the spacing of the rows that the model learned from.
{% endif %}
 *
 * Inputs:
{% for column in input_names %}
 *   [{{ loop.index0 }}] {{ column | c_string }}
{% for label in labels.get(column, ()) %}
 *         {{ loop.index0 }} means {{ label | c_string }}
{% else %}
{% for code in codes[column] %}
 *         {{ code }} means missing
{% endfor %}
{% endfor %}
{% endfor %}
 *
 * Outputs:
{% for column in output_names %}
 *   [{{ loop.index0 }}] {{ column | c_string }}
{% endfor %}
 */
#ifndef NEXTING_{{ name }}_H
#define NEXTING_{{ name }}_H

#ifdef __cplusplus
extern "C" {
#endif

enum { {{ name | upper }}_INPUTS = {{ input_names | length }}, {{ name | upper }}_OUTPUTS = {{ output_names | length }} };

/* In UTF-8. */
extern const char *const {{ name }}_input_names[], *const {{ name }}_output_names[];

/* All that the model knows. It holds no pointers, so it can be copied, or kept in a file for this
 * same object. It may be too large for a stack. Only one thread may use a state at a time. */
typedef struct {
    unsigned char bytes[{{ state_bytes }}] __attribute__((aligned({{ alignment }})));
} {{ name }}_state;

/* Fills in the state that was exported. */
void {{ name }}_init({{ name }}_state *state);

/* Starts a new episode at the next row. Call it after a gap in time. */
void {{ name }}_start({{ name }}_state *state);

/* Takes one row, and gives the predictions that are made on it. NaN and infinity are missing
 * values. With learn = 0, all that was learned stays as it is. */
void {{ name }}_step({{ name }}_state *state, const double *inputs, double *outputs, int learn);

#ifdef __cplusplus
}
#endif

#endif
