from dynacomp.fitting.settings import PipelineSettings


report: "../report/study.rst"


IS_WORM = CONFIG.system == "worm"
STUDY_FIGURES = ["measures", "loss_causes", "fronts", "forecast_fronts", "checks", "power"]
QUESTION_FIGURES = [
    "interactions",
    "epochs",
    "events",
    "covariates",
    "contributions",
    "latent_paths",
]


rule draw_study:
    input:
        RERUN_TRIGGER,
        analysis=rules.analyse.output.analysis,
    output:
        figures=declare_figures(*STUDY_FIGURES),
        index=f"{RESULTS}/statistics/figures/study.nc",
    log:
        f"{LOGS}/draw_study.log",
    priority: LONG_FIGURE_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="figures.draw_figures",
        captions=read_captions(*STUDY_FIGURES),
    run:
        run_stage(locals())


use rule draw_study as draw_questions with:
    output:
        figures=declare_figures(*QUESTION_FIGURES),
        index=f"{RESULTS}/statistics/figures/questions.nc",
    log:
        f"{LOGS}/draw_questions.log",
    localrule: True
    params:
        stage="figures.draw_figures",
        captions=read_captions(*QUESTION_FIGURES),


rule draw_quality:
    input:
        RERUN_TRIGGER,
        recording=rules.read.output.recording,
        traces=rules.correct.output.traces,
        behaviour=rules.label_frames.output.behaviour,
        shapes=SHAPES_FILE,
    output:
        figures=multiext(f"{RESULTS}/figures/quality/{{recording}}", ".pdf", ".png", ".tsv", ".txt"),
    log:
        f"{LOGS}/draw_quality/{{recording}}.log",
    priority: EARLY_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="quality.draw_quality_figure",
        caption=read_captions("quality")["quality"],
        simulated=lambda wildcards: get_row(wildcards).simulated,
        system=CONFIG.system,
        windows=CONFIG.dump_grid()["windows"],
    run:
        run_stage(locals())


rule draw_dynamics:
    input:
        RERUN_TRIGGER,
        models=rules.estimate_states.output.models,
    output:
        figures=multiext(
            f"{RESULTS}/figures/dynamics/{{recording}}", ".pdf", ".png", ".tsv", ".txt"
        ),
    log:
        f"{LOGS}/draw_dynamics/{{recording}}.log",
    priority: FIGURE_PRIORITY
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="dynamics_figure.draw_dynamics_figure",
        caption=read_captions("dynamics")["dynamics"],
        simulated=lambda wildcards: get_row(wildcards).simulated,
        system=CONFIG.system,
    run:
        run_stage(locals())


DYNAMICS_FIGURES = expand_recordings(rules.draw_dynamics.output.figures) if DYNAMICS else []


rule list_quality:
    input:
        RERUN_TRIGGER,
    output:
        index=f"{RESULTS}/figures/quality.tsv",
    log:
        f"{LOGS}/list_quality.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="quality.write_figure_index",
        names=lambda wildcards: {name: row.recording for name, row in get_rows().items()},
    run:
        run_stage(locals())


FIGURE_RULES = [rules.draw_study, rules.draw_questions]
FIGURE_RULES += [rules.draw_recordings, rules.draw_activity] if IS_WORM else []


rule write_report:
    input:
        RERUN_TRIGGER,
        analysis=rules.analyse.output.analysis,
        claims=rules.judge_recordings.output.claims if IS_WORM else [],
        indexes=[figure_rule.output.index for figure_rule in FIGURE_RULES],
        figures=[file for figure_rule in FIGURE_RULES for file in figure_rule.output.figures],
        quality=expand_recordings(rules.draw_quality.output.figures),
        dynamics=DYNAMICS_FIGURES,
    output:
        page=report(
            f"{RESULTS}/report.html",
            caption="../report/study.rst",
            category=make_report_category("Answer"),
        ),
        text=f"{RESULTS}/answer.txt",
    log:
        f"{LOGS}/write_report.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="report.write_report",
        study=CONFIG.study,
        has_movies=lambda wildcards: bool(get_shard_counts()),
        template=lambda wildcards: (REPORT_SOURCES / "page.html").read_text(encoding="utf-8"),
        recordings=list_recording_names,
        settings=CONFIG.model_dump(
            include={*PipelineSettings.model_fields} - {"device", "posture"},
            exclude_unset=not IS_WORM,
        ),
    run:
        run_stage(locals())


RECORDING_RESULTS += [*rules.write_report.output, *rules.list_quality.output]
RECORDING_RESULTS += [file for figure_rule in FIGURE_RULES for file in figure_rule.output.figures]
RECORDING_RESULTS += [expand_recordings(rules.draw_quality.output.figures), DYNAMICS_FIGURES]
RECORDING_RESULTS += rules.judge_recordings.output if IS_WORM else []


rule report:
    input:
        RECORDING_RESULTS,
