# The claims and figures of Li, Leifer and Wolpert, for a study of worms.
rule judge_recordings:
    input:
        RERUN_TRIGGER,
        analysis=rules.analyse.output.analysis,
    output:
        claims=f"{RESULTS}/statistics/claims_recordings.nc",
        claims_tsv=declare_table("claims_recordings"),
        tests=f"{RESULTS}/statistics/variant_tests.nc",
    log:
        f"{LOGS}/judge_recordings.log",
    priority: EARLY_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.li.stages.worm_claims.write_worm_claims",
    run:
        run_stage(locals())


rule draw_recordings:
    input:
        RERUN_TRIGGER,
        analysis=rules.analyse.output.analysis,
        tests=rules.judge_recordings.output.tests,
        traces=expand_recordings(rules.correct.output.traces),
        behaviour=expand_recordings(rules.label_frames.output.behaviour),
    output:
        figures=declare_figures("fig5", "fig6", "figS7", "figS8", "figS9"),
        index=f"{RESULTS}/statistics/figures/recordings.nc",
    log:
        f"{LOGS}/draw_recordings.log",
    priority: FIGURE_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.li.stages.recording_figures.draw_recording_figures",
        recordings=list_recording_names,
        preferred=get_example_recordings,
        captions=read_captions("fig5", "fig6", "figS7", "figS8", "figS9"),
    run:
        run_stage(locals())


rule draw_activity:
    input:
        RERUN_TRIGGER,
        traces=expand_recordings(rules.correct.output.traces),
    output:
        figures=declare_figures("figS6", "figS10"),
        index=f"{RESULTS}/statistics/figures/activity.nc",
    log:
        f"{LOGS}/draw_activity.log",
    priority: FIGURE_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="papers.li.stages.activity_figures.draw_activity_figures",
        rows=lambda wildcards: [
            row.model_dump(include={"recording", "condition", "indicator", "simulated"})
            for row in get_rows().values()
        ],
        preferred=get_example_recordings,
        grid=CONFIG.dump_grid(),
        captions=read_captions("figS6", "figS10"),
    run:
        run_stage(locals())
