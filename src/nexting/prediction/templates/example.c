/* {{ target.compiler }} example.c {{ name }}.o -lm -o example */
#include <math.h>
#include <stdio.h>

#include "{{ name }}.h"

static {{ name }}_state state;

/* Put your own readings here, in the order of {{ name }}_input_names. NAN is a missing value. */
static void read_sensors(int row, double *inputs) {
    for (int i = 0; i < {{ name | upper }}_INPUTS; i++) inputs[i] = sin(0.1 * row + i);
}

int main(void) {
    double inputs[{{ name | upper }}_INPUTS], outputs[{{ name | upper }}_OUTPUTS];

    {{ name }}_init(&state);
    {{ name }}_start(&state); /* These rows do not follow the last one that was learned. */
    for (int row = 0; row < 100; row++) {
        read_sensors(row, inputs);
        {{ name }}_step(&state, inputs, outputs, 1);
    }
    for (int k = 0; k < {{ name | upper }}_OUTPUTS; k++) {
        printf("%s = %g\n", {{ name }}_output_names[k], outputs[k]);
    }
{% if path %}

    /* One plan, in which every control stays at 0. */
    static double plan[{{ name | upper }}_PATH * {{ name | upper }}_CONTROLS], path[{{ name | upper }}_PATH * {{ name | upper }}_TARGETS];
    read_sensors(100, inputs);
    {{ name }}_what_if(&state, inputs, plan, 1, path);
    printf("%s on the next row = %g\n", {{ name }}_target_names[0], path[0]);
{% endif %}
    return 0;
}
