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
{% if path %}
 *
 * Controls, in a row of a plan:
{% for column in control_names %}
 *   [{{ loop.index0 }}] {{ column | c_string }}
{% endfor %}
 *
 * Targets, in a row of a path:
{% for column in target_names %}
 *   [{{ loop.index0 }}] {{ column | c_string }}
{% endfor %}
{% endif %}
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

{% if path %}
{% set NAME = name | upper %}
enum { {{ NAME }}_PATH = {{ path }}, {{ NAME }}_CONTROLS = {{ control_names | length }}, {{ NAME }}_TARGETS = {{ target_names | length }} };

extern const char *const {{ name }}_control_names[], *const {{ name }}_target_names[];

/* The two steps of {{ name }}_what_if. */
void {{ name }}_begin_plans({{ name }}_state *state, const double *inputs);
void {{ name }}_roll_plan({{ name }}_state *state, const double *plan, double *path);

/* The targets' paths under each plan. Call it before {{ name }}_step is given the same row.
 * The controls among the inputs are not used. Only working space in the state changes.
 *   plans[n_plans][{{ NAME }}_PATH][{{ NAME }}_CONTROLS]: row 0 is chosen on the present row.
 *   paths[n_plans][{{ NAME }}_PATH][{{ NAME }}_TARGETS]: row 0 is the next row.
 * A NaN ends a plan early, and its path is NaN from that row on. */
static inline void {{ name }}_what_if({{ name }}_state *state, const double *inputs,
        const double *plans, int n_plans, double *paths) {
    {{ name }}_begin_plans(state, inputs);
    for (int p = 0; p < n_plans; p++) {
        {{ name }}_roll_plan(state, plans, paths);
        plans += {{ NAME }}_PATH * {{ NAME }}_CONTROLS;
        paths += {{ NAME }}_PATH * {{ NAME }}_TARGETS;
    }
}

{% endif %}
#ifdef __cplusplus
}
#endif

#endif
