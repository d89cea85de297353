from dynacomp.papers.stephens.settings import PUBLIC_FRAMES_DATASET

SIMPLICITY = CONFIG.simplicity
SIMPLICITY_DIRECTORY = f"{RESULTS}/simplicity"
SIMPLICITY_FIGURES = [
    *(["fig1"] if SIMPLICITY.pursuit else []),
    *(["fig2"] if SIMPLICITY.postures else []),
    *expand("fig3_{name}", name=SIMPLICITY.crawls),
    *(["fig4", "fig5"] if SIMPLICITY.words or SIMPLICITY.retina else []),
]


ruleorder: download_frames > download


rule download_frames:
    input:
        RERUN_TRIGGER,
    output:
        path=directory(DOWNLOAD_DIRECTORY / PUBLIC_FRAMES_DATASET),
    log:
        "resources/logs/download_frames.log",
    retries: 2
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="io.downloads.fetch_file",
        url=lambda wildcards: LOCATIONS.datasets[PUBLIC_FRAMES_DATASET]["url"],
        sha256=lambda wildcards: LOCATIONS.datasets[PUBLIC_FRAMES_DATASET]["sha256"],
    run:
        run_stage(locals())


rule posture_modes:
    input:
        RERUN_TRIGGER,
    output:
        result=f"{SIMPLICITY_DIRECTORY}/postures/{{name}}.nc",
    log:
        f"{LOGS}/posture_modes/{{name}}.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.stephens.stages.worm_shapes.find_modes",
        name=lambda wildcards: wildcards.name,
        posture=bind_section_paths(SIMPLICITY.postures),
    run:
        run_stage(locals())


rule pursuit_modes:
    input:
        RERUN_TRIGGER,
    output:
        result=f"{SIMPLICITY_DIRECTORY}/pursuit.nc",
        table=f"{RESULTS}/tables/pursuit_errors.tsv",
    log:
        f"{LOGS}/pursuit_modes.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.stephens.stages.pursuit.find_modes",
        pursuit=bind_section_paths(SIMPLICITY.pursuit),
        public_trials=list_public_trials,
        seed=SIMPLICITY.seed,
    run:
        run_stage(locals())


SIMPLICITY_RESOURCES = CPU_RESOURCES | {
    "mem_mb": scale_memory(4000),
    "runtime": scale_runtime(60),
}


rule fit_phase:
    input:
        RERUN_TRIGGER,
    output:
        result=f"{SIMPLICITY_DIRECTORY}/crawls/{{name}}.nc",
        table=f"{RESULTS}/tables/phase_{{name}}.tsv",
    log:
        f"{LOGS}/fit_phase/{{name}}.log",
        benchmark=f"{BENCHMARKS}/fit_phase/{{name}}.tsv",
    conda:
        CPU_ENVIRONMENT
    resources:
        **SIMPLICITY_RESOURCES,
    params:
        stage="papers.stephens.stages.worm_shapes.fit_phase",
        name=lambda wildcards: wildcards.name,
        crawl=bind_section_paths(SIMPLICITY.crawls),
        seed=SIMPLICITY.seed,
    run:
        run_stage(locals())


rule fit_words:
    input:
        RERUN_TRIGGER,
    output:
        result=f"{SIMPLICITY_DIRECTORY}/words.nc",
        table=f"{RESULTS}/tables/words.tsv",
    log:
        f"{LOGS}/fit_words.log",
        benchmark=f"{BENCHMARKS}/fit_words.tsv",
    conda:
        CPU_ENVIRONMENT
    resources:
        **SIMPLICITY_RESOURCES,
    params:
        stage="papers.stephens.stages.networks.fit_words",
        words=bind_section_paths(SIMPLICITY.words),
        is_austen=is_public_corpus,
    run:
        run_stage(locals())


rule fit_spikes:
    input:
        RERUN_TRIGGER,
    output:
        groups=f"{SIMPLICITY_DIRECTORY}/spike_groups.nc",
        landscape=f"{SIMPLICITY_DIRECTORY}/spike_landscape.nc",
        table=f"{RESULTS}/tables/spike_groups.tsv",
    log:
        f"{LOGS}/fit_spikes.log",
        benchmark=f"{BENCHMARKS}/fit_spikes.tsv",
    conda:
        CPU_ENVIRONMENT
    resources:
        **SIMPLICITY_RESOURCES,
    params:
        stage="papers.stephens.stages.networks.fit_spikes",
        retina=bind_section_paths(SIMPLICITY.retina),
        seed=SIMPLICITY.seed,
    run:
        run_stage(locals())


rule fit_state_entropy:
    input:
        RERUN_TRIGGER,
        traces=expand_recordings(rules.correct.output.traces),
        behaviour=expand_recordings(rules.label_frames.output.behaviour),
    output:
        table=f"{RESULTS}/tables/state_entropy.tsv",
        tests=f"{RESULTS}/tables/state_entropy_tests.tsv",
        stored=f"{SIMPLICITY_DIRECTORY}/state_entropy.nc",
    log:
        f"{LOGS}/fit_state_entropy.log",
        benchmark=f"{BENCHMARKS}/fit_state_entropy.tsv",
    conda:
        CPU_ENVIRONMENT
    resources:
        **SIMPLICITY_RESOURCES,
    params:
        stage="papers.stephens.stages.state_entropy.fit_states",
        identities=lambda wildcards: [
            row.select_columns(IdentityColumns) for row in get_rows().values()
        ],
        settings=SIMPLICITY.states,
        seed=SIMPLICITY.seed,
    run:
        run_stage(locals())


rule draw_state_entropy:
    input:
        RERUN_TRIGGER,
        stored=rules.fit_state_entropy.output.stored,
    output:
        figure=list_figure_files("state_entropy"),
    log:
        f"{LOGS}/draw_state_entropy.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.stephens.stages.state_entropy.draw_state_entropies",
        settings=SIMPLICITY.states,
    run:
        run_stage(locals())


SIMPLICITY_RESULTS = {
    "postures": expand(rules.posture_modes.output.result, name=SIMPLICITY.postures),
    "crawls": expand(rules.fit_phase.output.result, name=SIMPLICITY.crawls),
    "words": [rules.fit_words.output.result] if SIMPLICITY.words else [],
    "groups": [rules.fit_spikes.output.groups] if SIMPLICITY.retina else [],
    "landscape": [rules.fit_spikes.output.landscape] if SIMPLICITY.retina else [],
    "pursuit": [rules.pursuit_modes.output.result] if SIMPLICITY.pursuit else [],
}


rule judge_simplicity:
    input:
        RERUN_TRIGGER,
        **SIMPLICITY_RESULTS,
    output:
        claims=f"{RESULTS}/tables/claims_simplicity.tsv",
    log:
        f"{LOGS}/judge_simplicity.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.stephens.stages.simplicity.write_simplicity_claims",
    run:
        run_stage(locals())


rule draw_simplicity:
    input:
        RERUN_TRIGGER,
        **SIMPLICITY_RESULTS,
    output:
        figures=list_figure_files(*expand("simplicity_{name}", name=SIMPLICITY_FIGURES)),
    log:
        f"{LOGS}/draw_simplicity.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.stephens.stages.simplicity.draw_simplicity_figures",
    run:
        run_stage(locals())


rule simplicity:
    input:
        rules.judge_simplicity.output,
        rules.draw_simplicity.output if SIMPLICITY_FIGURES else [],
        expand(rules.fit_phase.output.table, name=SIMPLICITY.crawls),
        rules.fit_words.output.table if SIMPLICITY.words else [],
        rules.fit_spikes.output.table if SIMPLICITY.retina else [],
        rules.pursuit_modes.output.table if SIMPLICITY.pursuit else [],
        rules.fit_state_entropy.output if SIMPLICITY.states else [],
        rules.draw_state_entropy.output if SIMPLICITY.states else [],
